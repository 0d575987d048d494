"""Every constant that affects type I error, power or coverage, with its unit and its reason.

`studies/calibration.py` measures the conditional test under these values. Run it after any change.
"""

from typing import NamedTuple

# The residual test: coordinates of x, y and z.

MAX_COORDINATE_COUNT = 128
"""Coordinates of one variable. A wider one is reduced to its leading principal coordinates."""
MAX_LARGE_COORDINATE_COUNT = 32
"""The same above `LARGE_ROW_COUNT` rows, where each coordinate costs a pass over the data."""
LARGE_ROW_COUNT = 2**14
"""Rows."""
LANDMARKS_PER_DIMENSION = 4
"""Landmark rows per dimension of a curved space, so that they span it with a wide margin."""
MIN_LANDMARK_COUNT = 32
"""Landmark rows in a space of low dimension, whose curvature needs further coordinates."""
NEGATIVE_EIGENVALUE_FRACTION = 0.1
"""Of the most negative eigenvalue of a Gram matrix. Smaller positive ones only amplify error."""

# The residual test: fixed regressors.

MAX_INDICATOR_COUNT = 64
"""Levels. The largest factor with more is removed by centring, in memory linear in n."""
MIN_RESIDUAL_DF = 20
"""Degrees of freedom. All linear terms enter while this many remain, since many weak confounders
escape selection."""
CODE_FRACTION = 1 / 16
"""Of the independent units. Numeric columns whose distinct values total no more always get
indicators: that is safe for category codes, and costs at most this share of the information."""
CODE_FREQUENCY_COUNT = 4
"""Cosines in the smooth curve that the means at a column's distinct values are compared with."""
CODE_THRESHOLD = 0.25
"""Nats of evidence above which other columns with ties get indicators. It is multiplied by one
plus ten times the share of the degrees of freedom that they would take."""

# The residual test: candidate regressors. The limits keep the dictionary to about 1,000 columns.

FENCE_IQRS = 2.5
"""Interquartile ranges beyond a quartile at which z is clipped, so outliers keep the scale."""
FREQUENCY_BUDGET = 64
"""Cosines, shared among the numeric columns. One column resolves 32 periods over its range."""
KNOT_BUDGET = 24
"""Kinks, shared among the numeric columns. They fit tails and corners, which cosines fit badly."""
INDEX_CURVE_SIZES = (7, 5)
"""Cosines and kinks along a fitted index, enough for a link function."""
MAX_RADIAL_COUNT = 96
"""Radial basis functions, for trends that are neither additive nor along an index."""
MAX_INTERACTION_COUNT = 256
"""Products of a category's indicators with other columns."""
MAX_ROUGH_COVARIATES = 3
"""Numeric columns up to which each has a curve per category, and an oscillating statistic."""
MAX_CUBIC_COVARIATES = 6
"""Numeric columns up to which cubic terms are candidates, and products weight a statistic."""
MAX_RADIAL_COVARIATES = 10
"""Numeric columns up to which radial functions, steps and changing slopes are candidates."""
MAX_SMOOTH_COVARIATES = 32
"""Numeric columns up to which cosines and pairwise products are candidates."""

# The residual test: selection.

SELECTION_PENALTY = 0.7
"""Nats per log of the number of competitors. Below 1 it overfits mildly, as intended: a spare
regressor costs one degree of freedom, and a missed one biases the statistic."""
GROUP_THRESHOLD = 1.0
"""Further nats that a group of regressors needs, since it costs several degrees of freedom."""
NEGLIGIBLE_EVIDENCE = 0.02
"""Nats per root of n: the least threshold, which binds above about 15,000 rows. A regressor with
less evidence biases the statistic by under a tenth of a standard error."""
CLEAR_MARGIN = 6.0
"""Nats above its threshold at which a regressor shows a nonlinear trend. Single candidates then
pool their evidence over the responses, which finds the rest of that trend sooner."""
CURVATURE_MARGIN = 1.5
"""Standard errors above the largest singular value that chance gives a Hessian."""
MAX_RIDGE_PAIR_COUNT = 4
"""Pairs of interacting columns whose sum and difference get kinks and curves."""
RIDGE_PAIR_MARGIN = 8.0
"""Squared standard errors above the largest chance gain of a product, for its pair to qualify."""
SELECTION_RANK = 16
"""Principal components of a variable that the selection reads. A trend is among the first."""
MAX_SELECTED_COUNT = 256
"""Candidates that one round selects. It is also the default limit on all added regressors, or half
the number of independent units if that is less."""
UNITS_PER_REGRESSOR = 8
"""Independent units. Large samples may spend this share on regressors, at little cost in power."""
MAX_DEFAULT_BASIS_SIZE = 1024
"""Added regressors in the largest samples. The time grows with its square."""

# The residual test: the scan for curves and surfaces.


class ScanRule(NamedTuple):
    """One scan of the residuals.

    Attributes
    ----------
    orders : the numbers of axes in its terms
    threshold : the penalised excess, in standard deviations, above which a term enters
    max_count : the limit on the regressors that it adds
    is_coarse : whether terms enter with the least cutoff, whatever their spectrum
    """

    orders: tuple[int, ...]
    threshold: float
    max_count: int
    is_coarse: bool = False


MIN_SCANNED_ROW_COUNT = 100
"""Rows. With fewer, a grid on two axes resolves no more than the candidates do."""
MAX_UNSCANNED_CURVE_ROWS = 2048
"""Rows. With more, scans replace the cosines, kinks and radial functions among the candidates."""
PAIR_SCAN = ScanRule((2,), 8.0, 64)
"""The only scan of a smaller sample. Chance seldom reaches its threshold, so power is kept."""
CURVE_SCAN = ScanRule((1,), 6.0, 256, is_coarse=True)
"""It precedes the selection, whose kinks would leave a remainder too diffuse to be detected."""
SURFACE_SCAN = ScanRule((1, 2), 6.0, 256, is_coarse=True)
"""It precedes the selection too, whose products would do the same to an interaction."""
MEAN_SCAN = ScanRule((1, 2, 3), 6.0, 512)
"""It follows the selection, whose polynomials and indices fit many trends with fewer regressors."""
FEATURE_SCAN = ScanRule((1, 2, 3), 6.0, 128)
"""The last, which reads the nonlinear features too."""
THRESHOLD_PER_LOG_TERM_COUNT = 3.0
"""Standard deviations. It raises a threshold where terms are many, so that few enter by chance."""
SCANNED_NONLINEAR_RANK = 2
"""Nonlinear features in that scan, which follow a residual's spread and skewness."""
MAX_AXIS_COUNTS = (256, 40, 8)
"""Covariates up to which single ones, pairs and triples are scanned. Each term costs one pass."""
MIN_ROWS_PER_CELL = 3
"""Mean rows in a cell of a grid. With fewer, the varying counts scatter a trend's spectrum."""
MAX_GRID_SIZES = (192, 48, 18)
"""Bins per axis for one, two and three axes. Frequencies reach two thirds of that."""
SCAN_PENALTY = 0.35
"""Standard deviations per coefficient. Like `SELECTION_PENALTY`, it overfits mildly."""
CUTOFF_MARGIN_DIVISOR = 4
"""A cutoff is raised by one, and by its own value over this."""
MIN_CUTOFF_FACTORS = (3.0, 1.0, 0.4)
"""Frequencies per fifth root of n with which a term of one, two or three axes enters at least."""

# The residual test: features.

OUTLIER_QUANTILE = 0.9
"""The quantile of the residuals' norms that is their scale. A tenth of the rows may be outliers."""
PILOT_OUTLIER_RADIUS = 4.0
"""Scales, 6.6 normal standard deviations. Before selection only gross outliers are shrunk, so that
a nonlinear trend stays visible."""
OUTLIER_RADIUS = 2.0
"""Scales, 3.3 normal standard deviations, after selection."""
NONLINEAR_LANDMARK_COUNT = 24
"""Landmark rows, four for each nonlinear feature."""
NONLINEAR_RANK = 6
"""Nonlinear features of one variable. Later eigenvalues of the distance kernel are negligible."""


class FeatureRule(NamedTuple):
    """The features of a statistic.

    Attributes
    ----------
    max_linear_products : the limit on the product of the two numbers of principal components
    nonlinear_rank : the number of nonlinear features of each variable
    scale : the first one's standard deviation, relative to the first principal component's
    """

    max_linear_products: int
    nonlinear_rank: int = 0
    scale: float = 0.0


LINEAR = FeatureRule(1024)
"""The covariance of the residuals, which has the most power against monotone dependence."""
NONLINEAR = FeatureRule(64, NONLINEAR_RANK, 0.8)
"""Nonlinear features weigh twice what they do in a distance covariance, to complement LINEAR."""
WEIGHTED = FeatureRule(24)
"""The statistics that vary along z spend their degrees of freedom on z."""
LOCAL = FeatureRule(24, 2, 0.5)
"""Local tests have one statistic, close to a distance covariance."""
EFFECT = FeatureRule(64, NONLINEAR_RANK, 0.45)
"""The effect size. At this scale it is close to the squared distance correlation."""

# The residual test: statistics and resampling.

STATISTICS = {
    "linear": (LINEAR, 1.0),
    "nonlinear": (NONLINEAR, 0.2),
    "monotone": (WEIGHTED, 0.35),
    "oscillating": (WEIGHTED, 0.55),
    "interaction": (WEIGHTED, 0.05),
}
"""Each kind of statistic, and its relative share of the significance level; this affects power
only. The oscillating share is divided by the number of covariates."""
MONOTONE_INTERCEPT = 1.0
"""The constant weight beside a standardised covariate, for dependence on one side of it only."""
OSCILLATION_SPECTRUM = (0.5, 0.55, 1.0, 0.95, 0.9, 0.6, 0.3)
"""Amplitudes of the cosines of 0 to 6 half periods that weight the oscillating statistic."""
MAX_MODIFIER_LEVELS = 16
"""Levels up to which a categorical column has a statistic with one covariance per level."""
MIN_LEVERAGE_COMPLEMENT = 0.05
"""The floor on one minus a row's leverage, which bounds the correction of its residual."""
MIN_CLUSTER_LEVERAGE_COMPLEMENT = 0.2
"""The same for a cluster, whose correction assumes uncorrelated rows and is less exact."""
VARIANCE_SLACK = 1.3
"""The ratio of the fitted to the resampled variance up to which sampling error explains it."""
MIN_VARIANCE_FRACTION = 0.1
"""Of the mean variance: the floor on a fitted one, where a binary variable is almost constant."""
MIN_UNEXPLAINED_EPSILONS = 1e4
"""Squared machine epsilons of the variance. A smaller residual is the data's rounding error."""
MIN_PERMUTATION_COUNT = 20
"""Arrangements. With fewer, no p-value reaches 0.05."""
MIN_TIED_FRACTION = 0.5
"""Of the rows. With fewer that share their z, a permutation test ignores most of the data."""
MAX_PERMUTED_ROWS = 10_000
"""Rows. With more, the default is the residual test, whose resamples take constant time."""
MAX_SIGN_COUNT = 512
"""Independent signs in a resample. With more, the null distribution no longer changes."""

# Curves and bands. `studies/coverage.py` measures the band under these values.

MIN_EFFECTIVE_SIZE = 10
"""Rows. A location whose weights are spread over fewer is not supported."""
MIN_EFFECTIVE_CLUSTER_COUNT = 6
"""Clusters. The same for their weights; 8 clusters of unequal size still reach it."""
MIN_CLASS_SIZE = 5
"""Effective rows of each class of a label: with two classes, the balanced size is then 10."""
MIN_BALANCED_CLASS_SIZE = 10
"""Rows in all. A smaller class would have support nowhere, so it is not required to."""
MIN_KERNEL_MASS = 2
"""Rows at the kernel's peak, overall and in each class. It excludes locations outside the data."""
MIN_MEDIAN_EFFECTIVE_SIZE = 25
"""Rows. No rule narrows the kernel further."""
TREND_ODDS_FACTOR = 1.27
"""The ratio of a small squared correlation to its squared distance correlation, for normal data."""
MAX_TREND_BIAS = 1.2
"""Standard errors of a local correlation that trends in z may add at the default bandwidth."""
MIN_BAND_VARIANCE = 1.05
"""On Fisher's scale, times the effective size. The jackknife is too small near independence."""
BAND_CLUSTER_DF = 3
"""Clusters lost to centring, in the jackknife variance from whole clusters."""
SMOOTHING_BIAS_SHARE = 0.6
"""Of the change that doubling the bandwidth makes; 1 / 3 is the limit for a smooth curve."""
TREND_BIAS_FACTORS = (1.2, 1.8)
"""Of the trend's correlation, below and above: a trend can cancel more than it can add."""
TREND_BIAS_SLACK = 0.75
"""Standard errors of a trend's effect that the allowance for smoothing already covers."""
MAX_DENSE_CURVE_SIZE = 5000
"""Rows. Above it a curve uses low-rank features."""

# The independence test. `studies/independence.py` measures it under these values.

MAX_DENSE_TEST_SIZE = 2048
"""Rows. Above it the test uses low-rank features, and stays exact."""
MAX_UNCOUNTED_PVALUE = 1e-12
"""An approximate p-value that extrapolates to less is not refined by further resamples."""
UNSEEN_COINCIDENCE_COUNT = 3
"""Meetings of the two most extreme rows that are discounted from that extrapolation. They can be
too rare for the resamples to show, and yet far more probable than it suggests."""
RETAINED_VARIANCE = 0.999
"""The share of the squared distance variance that features keep, unless `MAX_RANK` binds."""
MIN_RANK = 16
"""Features. It keeps the other rows resolved when an outlier holds most of the variance."""
MAX_RANK = 128
"""Features. The time grows with the product of the two variables' ranks."""
PIVOT_COUNTS = (40, 256)
"""Rows that features are built on. The first serves a variable of low dimension."""

# Screening. `studies/null_image.py` measures its family-wise error.

MAX_DENSE_SCREENING_SIZE = 4000
"""Rows. Above it the n × n arrays take gigabytes, so each feature has its own linear-time test."""
SCREENING_POOLED_SHARE = 0.25
"""Of a pair's weight. The rest follows the rows' similarity in z, for effects that vary along z."""
SCREENING_BANDWIDTH = 0.5
"""Root mean square standard deviations of z: the Gaussian width of that similarity."""
SCREENING_VARIANCE_SLACK = 1.0
"""As `VARIANCE_SLACK`. There is none, since a maximum over features lies far in each one's tail."""
SCREENING_SAMPLE_COUNT = 128
"""Evenly spaced features whose principal components join y in the selection of regressors."""

# Approximate p-values. `studies/tail.py` compares them with ten million plain resamples.

TAIL_EXCEEDANCES = 24
"""Resamples that must reach the statistic; the relative standard error is then 20%."""
MAX_TAIL_RESAMPLES = 2**21
"""Resamples. At a p-value of 1e-5, 21 of them are expected to reach the statistic."""
MIN_TAIL_RESAMPLES = 2**16
"""Resamples before an extrapolation may end the count."""
NEGLIGIBLE_PVALUE = 1e-6
"""The extrapolated p-value that ends the count at half of `MAX_TAIL_RESAMPLES`. Before that, the
threshold is lower by the cube of the share drawn."""
MAX_PERMUTED_PRODUCTS = 64
"""Products of two features that are permuted in a count of the tail, whose time they set."""
TAIL_ANCHOR_RANK = 12
"""With fewer exceedances, an exponential tail continues from the resample of this rank."""
TAIL_SCALE_RANK = 96
"""The largest resamples, whose mean excess is the scale of that exponential."""

# Cluster enhancement. These affect power only.

THRESHOLD_COUNT = 100
"""Equal steps from 0 to a map's maximum; at most 254."""
EXTENT_EXPONENT = 0.5
"""Of a cluster's size, as Smith and Nichols (2009) recommend for images."""
HEIGHT_EXPONENT = 2.0
"""Of the threshold, on the scale of a z statistic; from the same source."""

# Resampling.

MIN_CLUSTER_COUNT = 8
"""Clusters. With fewer, two equal groups have under 35 distinct splits: 10 for 6 clusters."""
TIE_EXPONENT = 0.6
"""Of the machine epsilon. Statistics within 4e-10 (7e-5 in float32) differ by rounding, and tie."""
CONSTANT_EXPONENT = 0.8
"""Of the machine epsilon. A statistic that varies less over resamples is constant."""
BLOCK_COUNTS = range(32, 49)
"""Blocks. With K the null's variance has about K² degrees of freedom, so little power is lost."""
MAX_FIXED_SHARE = 0.02
"""Of the rows: those that do not fill the blocks evenly, and are not moved."""
MAX_BLOCK_RESAMPLES = 20_000
"""Resamples. More probe a tail that the blocks resolve too coarsely."""
MIN_BLOCKED_ROW_COUNT = 64
"""Rows. With fewer, single rows are permuted, since a block would hold only one."""

# Linear models and group comparisons. `studies/linear_models.py` measures them.

MAX_BOUNDED_DEGREES_OF_FREEDOM = 30
"""Degrees of freedom of the variance estimate. With more, resamples alone give the p-value."""
DEGREES_OF_FREEDOM_MARGIN = 0.5
"""Degrees of freedom subtracted, since their estimate assumes equal spread and can be too high."""
MAX_DIMENSION_UNITS = 200
"""Rows or clusters that estimate the residuals' effective dimension. It bounds the time."""
MAX_STRATUM_INDICATORS = 32
"""Strata. One with at most 1/32 of the rows, or 2 rows, takes one sign. Others take one a row."""
MAX_UNESTIMABLE_SHARE = 0.5
"""Of a hypothesis. It is refused if more lies in rows or clusters that the design fits exactly."""
MAX_DISTORTION = 0.1
"""Root mean square relative error of tangent distances, above which a table would mislead."""
MIN_HESSIAN_TRACE = 0.3
"""Mean curvature of the Fréchet function, 1 in a flat space. Below it a mean is too unstable."""
MIN_RELATIVE_RESIDUAL = 0.05
"""Of the mean distance to the centre. A shorter residual has an unreliable direction."""

# Geodesic regression and the mean's region: `studies/geodesic.py` and `studies/mean_region.py`.

MIN_WINDING_EVIDENCE = 16.0
"""Decrease in the fit's criterion above which responses are unwrapped. Chance seldom gives it."""
WINDING_REMOTE_FRACTION = 0.2
"""Of the residuals. A missed winding leaves two thirds remote; this many start the search."""
EXTENSION_FACTOR = 3.0
"""Times a geodesic's length. A point is remote if that passes the cut locus: 60° on a sphere."""
HALFWAY_MARGIN = 2 / 3
"""Times `EXTENSION_FACTOR`. It marks the samples beyond half of the way to the cut locus."""
MAX_REGION_REMOTE_FRACTION = 0.1
"""Of the samples. With more, the bootstrap undercovers, and the region halves its error rate."""
MIN_REGION_STRATUM_SIZE = 3
"""Rows or clusters. A resample draws one fewer, and needs two for a variance."""
