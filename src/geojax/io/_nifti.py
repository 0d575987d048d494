"""Cohorts of diffusion tensor images in NIfTI files."""

import math
import os
import shutil
import tempfile
import warnings
from typing import Any

import numpy as np

from geojax._core.inputs import as_array
from geojax._core.jobs import track_progress
from geojax._core.results import Result, static
from geojax.geometry import SPDLogEuclidean
from geojax.io._layouts import TENSOR_ORDERS, get_layout, unpack_symmetric

_AFFINE_TOLERANCE = 1e-3  # voxel widths; headers store the affine in single precision
_MIN_VALID_SHARE = 0.5  # of an image's nonzero voxels; a wrong order leaves far fewer
_CHUNK_VOXELS = 2**16


class TensorImages(Result):
    """The result of `read_tensor_images`. It indexes like `tensors`.

    Attributes
    ----------
    tensors : numpy.memmap, shape (n_images, n_voxels, 3, 3)
        In the order of ``volume[mask]``, in a temporary file that is removed with this array.
    mask : array of bool, shape (x, y, z)
        The voxels of `tensors`: those that are positive definite in every image.
    excluded_mask : array of bool, shape (x, y, z)
        The voxels that were left out because they are not positive definite in some image.
    invalid_counts : array of int, shape (n_images,)
        How many of those voxels are not positive definite in each image.
    affine : array, shape (4, 4)
    space_code : int
        The NIfTI code of the space that `affine` maps to, such as 4 for MNI 152.
    paths : tuple of str
    n_images, n_voxels, n_excluded : int
    shape, ndim, dtype
        Those of `tensors`.

    Examples
    --------
    >>> images = read_tensor_images(paths, order="fsl")  # doctest: +SKIP
    >>> images.to_image(images.tensors[0, :, 0, 0]).to_filename("xx.nii.gz")  # doctest: +SKIP
    """

    tensors: np.ndarray
    mask: np.ndarray
    excluded_mask: np.ndarray
    invalid_counts: np.ndarray
    affine: np.ndarray
    space_code: int = static()
    paths: tuple[str, ...] = static()

    shape = property(lambda self: self.tensors.shape)
    ndim = property(lambda self: self.tensors.ndim)
    dtype = property(lambda self: self.tensors.dtype)
    n_images = property(lambda self: self.shape[0])
    n_voxels = property(lambda self: self.shape[1])
    n_excluded = property(lambda self: int(self.excluded_mask.sum()))

    def __len__(self) -> int:
        return len(self.tensors)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.tensors[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.tensors, dtype, copy=copy)

    def to_image(self, values: Any, fill: float = np.nan) -> Any:
        """Return a `nibabel.Nifti1Image` on the cohort's grid; save it with ``.to_filename``.

        Parameters
        ----------
        values : array_like, shape (n_voxels,) or (n_voxels, k)
            For example ``screen.adjusted_pvalues``.
        fill : float
            The value outside `mask`. The default cannot be mistaken for a small p-value.
        """
        values = np.asarray(as_array(values, "values"))
        if values.ndim not in (1, 2) or len(values) != self.n_voxels:
            raise ValueError(
                f"values has shape {values.shape}. Pass one value for each of the "
                f"{self.n_voxels:,} voxels, such as the adjusted_pvalues of a screening."
            )
        dtype = np.result_type(values.dtype, np.float32)
        volume = np.full(self.mask.shape + values.shape[1:], fill, dtype)
        volume[self.mask] = values
        image = _import_nibabel().Nifti1Image(volume, self.affine)
        image.set_sform(self.affine, self.space_code)
        return image

    def _summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("n_images", "n_voxels", "n_excluded")}

    def _table(self) -> dict[str, Any]:
        return {"paths": self.paths, "invalid_counts": self.invalid_counts}


def read_tensor_images(
    paths: Any, *, order: str, mask: Any = None, temporary_directory: Any = None
) -> TensorImages:
    """Read registered diffusion tensor images, one at a time, into an array on disk.

    A voxel that is not positive definite in some image is left out of all, with a warning. No
    tensor is repaired.

    Parameters
    ----------
    paths : sequence of str or path
        One NIfTI file per sample, of shape (x, y, z, 6) or (x, y, z, 1, 6), all on one grid.
    order : {"fsl", "dipy", "ants", "mrtrix"}
        The order of the six volumes: xx, xy, xz, yy, yz, zz for FSL; xx, xy, yy, xz, yz, zz for
        DIPY and ANTs; xx, yy, zz, xy, xz, yz for MRtrix.
    mask : str, path, nibabel image or array_like of shape (x, y, z), optional
        Its nonzero voxels are read. By default, those that are nonzero in any image.
    temporary_directory : str or path, optional
        Where to store the array. By default the system's, which may be small or held in memory.

    Returns
    -------
    TensorImages

    Examples
    --------
    >>> import nibabel, numpy as np, tempfile
    >>> volume = np.tile(np.float32([3, 0, 0, 2, 0, 1]), (4, 4, 2, 1))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     nibabel.Nifti1Image(volume, np.eye(4)).to_filename(f"{directory}/subject.nii.gz")
    ...     images = read_tensor_images([f"{directory}/subject.nii.gz"], order="fsl")
    >>> images.tensors.shape
    (1, 32, 3, 3)
    """
    get_layout(order)
    if isinstance(paths, set | frozenset):
        raise TypeError("paths is a set, which has no order. Pass a list in the samples' order.")
    is_single = isinstance(paths, str | os.PathLike)
    paths = tuple(map(os.fspath, [paths] if is_single else paths))
    if not paths:
        raise ValueError("paths is empty. Pass one NIfTI file per sample.")
    images = [_open_tensor_image(path, order) for path in paths]
    for path, image in zip(paths[1:], images[1:], strict=True):
        _require_same_grid(image, path, images[0], paths[0])
    region = _read_mask(mask, images[0], paths[0])
    dtypes = [image.get_data_dtype() for image in images]
    dtype = np.dtype(np.float64 if any(t.kind == "f" and t.itemsize > 4 for t in dtypes) else "f4")

    is_occupied, is_kept = np.full(region.sum(), mask is not None), np.ones(region.sum(), bool)
    valid_counts = np.zeros(len(paths), np.int64)
    for i in track_progress(range(len(paths)), "Reading images"):
        entries = np.asarray(images[i].dataobj).reshape(*region.shape, 6)[region].astype(dtype)
        is_nonzero = (np.nan_to_num(entries) != 0).any(axis=1)
        is_valid = _find_valid_voxels(entries, is_nonzero, order, paths[i])
        if i == 0:
            is_stored = is_valid
            storage = _allocate_memory_map(
                (len(paths), is_stored.sum(), 3, 3), dtype, temporary_directory
            )
        storage[i] = unpack_symmetric(entries[is_stored], order)
        is_occupied, is_kept = is_occupied | is_nonzero, is_kept & is_valid
        valid_counts[i] = is_valid.sum()
    if not is_kept.any():
        raise ValueError(
            "No voxel is positive definite in every image. Register the images to one template."
        )

    kept_mask, excluded_mask = np.zeros((2, *region.shape), bool)
    kept_mask[region], excluded_mask[region] = is_kept, is_occupied & ~is_kept
    header = images[0].header
    result = TensorImages(
        _compact_columns(storage, is_kept[is_stored]),
        kept_mask,
        excluded_mask,
        is_occupied.sum() - valid_counts,
        images[0].affine,
        int(header["sform_code"] or header["qform_code"] or 2),
        paths,
    )
    if result.n_excluded:
        worst = result.invalid_counts.argmax()
        warnings.warn(
            f"{result.n_excluded:,} of {is_occupied.sum():,} voxels are not positive definite in "
            f"some image and were left out of all; {paths[worst]} has the most, "
            f"{result.invalid_counts[worst]:,}. See .excluded_mask and .invalid_counts.",
            stacklevel=2,
        )
    return result


def _import_nibabel() -> Any:
    try:
        import nibabel
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            'NIfTI files need nibabel: pip install "geojax-stats[imaging]"'
        ) from error
    return nibabel


def _open_tensor_image(path: str, order: str) -> Any:
    """Read and check the header."""
    image = _import_nibabel().load(path)
    if "sform_code" not in getattr(image.header, "keys", tuple)():
        raise ValueError(f"{path} is a {type(image).__name__}. Convert it to NIfTI.")
    if image.shape[3:] not in ((6,), (1, 6)):
        raise ValueError(
            f"{path} has shape {image.shape}, but a tensor image has shape (x, y, z, 6) or "
            "(x, y, z, 1, 6). Pass the fitted tensors, such as the output of dtifit --save_tensor."
        )
    if image.header.get_intent()[0] == "symmetric matrix" and get_layout(order).pattern != "lower":
        raise ValueError(
            f"The header of {path} declares a symmetric matrix, which NIfTI stores as xx, xy, yy, "
            f"xz, yz, zz, but order is {order!r}. Pass order='dipy'."
        )
    return image


def _require_same_grid(image: Any, name: str, reference: Any, reference_name: str) -> None:
    remedy = "Resample all images and the mask to one template."
    if image.shape[:3] != reference.shape[:3]:
        raise ValueError(
            f"{name} has the grid {image.shape[:3]}, but {reference_name} has "
            f"{reference.shape[:3]}. {remedy}"
        )
    width = np.linalg.norm(reference.affine[:3, :3], axis=0).min()
    shift = (abs(image.affine - reference.affine) @ [*reference.shape[:3], 1]).max() / width
    if not shift <= _AFFINE_TOLERANCE:
        raise ValueError(
            f"{name} has another affine than {reference_name}, which moves voxels by up to "
            f"{shift:.3g} voxel widths. {remedy}"
        )


def _read_mask(mask: Any, reference: Any, reference_name: str) -> np.ndarray:
    grid, name = reference.shape[:3], "mask"
    if mask is None:
        return np.ones(grid, bool)
    if isinstance(mask, str | os.PathLike):
        name, mask = f"mask ({os.fspath(mask)})", _import_nibabel().load(mask)
    if hasattr(mask, "dataobj"):
        _require_same_grid(mask, name, reference, reference_name)
        mask = np.asarray(mask.dataobj)
    values = np.asarray(as_array(mask, name))
    if values.shape[:3] != grid or values.size != math.prod(grid):
        raise ValueError(f"{name} has shape {values.shape}, but {reference_name} has {grid}.")
    if values.dtype.kind not in "biuf" or (values % 1 != 0).any() or not values.any():
        raise ValueError(
            f"{name} must hold booleans or whole numbers, not all 0. Threshold a map of "
            "probabilities or of anisotropy, as in mask=values > 0.2."
        )
    return values.reshape(grid) != 0


def _find_valid_voxels(
    entries: np.ndarray, is_nonzero: np.ndarray, order: str, path: str
) -> np.ndarray:
    """Tell which rows of `entries`, shape (voxels, 6), are positive definite tensors."""
    is_valid, rows = np.zeros(len(entries), bool), np.flatnonzero(is_nonzero)
    if not len(rows):
        raise ValueError(f"{path} is zero in every voxel that is read. Check it and the mask.")
    for start in range(0, len(rows), _CHUNK_VOXELS):
        chunk = rows[start : start + _CHUNK_VOXELS]
        is_valid[chunk] = SPDLogEuclidean(3).belongs(unpack_symmetric(entries[chunk], order))
    if is_valid.sum() < _MIN_VALID_SHARE * len(rows):
        raise ValueError(
            f"Only {is_valid.sum():,} of the {len(rows):,} nonzero voxels of {path} are positive "
            f"definite with order={order!r}. Pass a brain mask, or the order: {TENSOR_ORDERS}."
        )
    return is_valid


def _allocate_memory_map(shape: tuple[int, ...], dtype: np.dtype, directory: Any) -> np.ndarray:
    """Map a temporary file. Writing to a mapped file on a full disk would end the process."""
    directory = tempfile.gettempdir() if directory is None else directory
    size, free = math.prod(shape) * dtype.itemsize, shutil.disk_usage(directory).free
    if size > free:
        raise OSError(
            f"The tensors need {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free in "
            f"{directory}. Pass another temporary_directory, or a smaller mask."
        )
    with tempfile.TemporaryFile(dir=directory) as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def _compact_columns(storage: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """Drop voxels in place, one image at a time."""
    if is_kept.all():
        return storage
    n = len(storage)
    compact = storage.reshape(-1, 3, 3)[: n * is_kept.sum()].reshape(n, -1, 3, 3)
    for i in range(n):
        compact[i] = storage[i, is_kept]
    return compact
