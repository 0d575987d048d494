import pickle
import tracemalloc

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from geojax.io import read_tensor_images

AFFINE = np.array([[-2, 0, 0, 90], [0, 2, 0, -126], [0, 0, 2.5, -72], [0, 0, 0, 1]])
ENTRIES = {
    "fsl": ([0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]),
    "dipy": ([0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]),
    "mrtrix": ([0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]),
}


def draw_tensors(n=3, grid=(4, 3, 2)):
    roots = np.eye(3) + np.random.default_rng(0).normal(size=(n, *grid, 3, 3)) / 20
    return (1e-3 * roots @ roots.mT).astype(np.float32)


def write_images(directory, tensors, order="fsl", affine=AFFINE, prefix="subject"):
    paths = [directory / f"{prefix}{i}.nii.gz" for i in range(len(tensors))]
    for path, volume in zip(paths, tensors, strict=True):
        image = nibabel.Nifti1Image(volume[..., *ENTRIES[order]], affine)
        image.set_sform(affine, "mni")
        image.to_filename(path)
    return paths


@pytest.mark.parametrize("order", ENTRIES)
def test_each_order_gives_the_tensors_under_the_mask(tmp_path, order):
    tensors, mask = draw_tensors(), np.arange(24).reshape(4, 3, 2) % 5 > 0
    nibabel.Nifti1Image(mask.astype(np.uint8), AFFINE).to_filename(tmp_path / "mask.nii")
    paths = write_images(tmp_path, tensors, order)
    for given in (mask, tmp_path / "mask.nii", nibabel.load(tmp_path / "mask.nii")):
        images = read_tensor_images(paths, order=order, mask=given)
        assert_array_equal(images.tensors, tensors[:, mask], strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(images)), tensors[:, mask])


def test_a_wrong_order_is_refused(tmp_path):
    with pytest.raises(
        ValueError, match=r"subject0.nii.gz are positive definite with order='dipy'"
    ):
        read_tensor_images(write_images(tmp_path, draw_tensors()), order="dipy")


def test_five_axes_and_the_symmetric_matrix_intent(tmp_path):
    tensors, path = draw_tensors(1).astype(float), tmp_path / "ants.nii"
    image = nibabel.Nifti1Image(tensors[0][..., *ENTRIES["dipy"]][:, :, :, None], AFFINE)
    image.header.set_intent("symmetric matrix", (3,))
    image.to_filename(path)
    images = read_tensor_images(path, order="dipy")
    assert_array_equal(images.tensors, tensors.reshape(1, 24, 3, 3), strict=True)
    with pytest.raises(ValueError, match="declares a symmetric matrix"):
        read_tensor_images(path, order="fsl")


def test_invalid_voxels_are_counted_and_left_out(tmp_path):
    tensors = draw_tensors()
    tensors[:, 3] = 0  # background
    tensors[0, 0, 0, 0] *= -1
    tensors[2, 0, 0, 0] = tensors[2, 1, 1, 1] = np.nan
    tensors[2, 2, 0, 1] = 0
    with pytest.warns(UserWarning, match=r"3 of 18 voxels .*subject2.nii.gz has the most, 3"):
        images = read_tensor_images(write_images(tmp_path, tensors), order="fsl")
    assert images.invalid_counts.tolist() == [1, 0, 3]
    assert np.argwhere(images.excluded_mask).tolist() == [[0, 0, 0], [1, 1, 1], [2, 0, 1]]
    assert_array_equal(images.tensors, tensors[:, images.mask])
    assert "n_voxels    15\n  n_excluded  3" in repr(images)


def test_disagreeing_grids_and_affines_name_the_file(tmp_path):
    paths = write_images(tmp_path, draw_tensors())
    small = write_images(tmp_path, draw_tensors(1, (4, 3, 1)), prefix="small")
    flipped = write_images(tmp_path, draw_tensors(1), affine=AFFINE * [-1, 1, 1, 1], prefix="flip")
    with pytest.raises(ValueError, match=r"small0.nii.gz has the grid \(4, 3, 1\)"):
        read_tensor_images(paths + small, order="fsl")
    with pytest.raises(ValueError, match=r"flip0.nii.gz has another affine"):
        read_tensor_images(paths + flipped, order="fsl")
    with pytest.raises(ValueError, match="mask has another affine"):
        read_tensor_images(
            paths, order="fsl", mask=nibabel.Nifti1Image(np.ones((4, 3, 2)), np.eye(4))
        )


@pytest.mark.parametrize("mask", [np.ones((4, 3)), np.zeros((4, 3, 2)), np.full((4, 3, 2), 0.3)])
def test_a_bad_mask_is_refused(tmp_path, mask):
    with pytest.raises(ValueError, match=r"^mask"):
        read_tensor_images(write_images(tmp_path, draw_tensors(1)), order="fsl", mask=mask)


def test_values_return_to_the_grid(tmp_path):
    mask = np.arange(24).reshape(4, 3, 2) % 2 > 0
    images = read_tensor_images(write_images(tmp_path, draw_tensors()), order="fsl", mask=mask)
    images.to_image(np.arange(12) / 12).to_filename(tmp_path / "map.nii.gz")
    image = nibabel.load(tmp_path / "map.nii.gz")
    assert_array_equal(image.affine, AFFINE)
    assert image.header["sform_code"] == 4
    assert_array_equal(image.get_fdata()[mask], np.arange(12) / 12)
    assert np.isnan(image.get_fdata()[~mask]).all()
    with pytest.raises(ValueError, match="each of the 12 voxels"):
        images.to_image(np.ones(24))


def test_the_cohort_is_not_held_in_memory(tmp_path):
    paths = write_images(tmp_path, draw_tensors(1, (16, 16, 16))) * 100
    tracemalloc.start()
    images = read_tensor_images(paths, order="fsl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.tensors.nbytes / 4
