import pytest
import torch
from scipy import ndimage

from xilkit._util.arrays import grown


@pytest.mark.parametrize("pixels", [1, 2, 5])
@pytest.mark.parametrize("shape", [(1, 1, 9), (1, 20, 31), (3, 1, 28, 28)])
def test_a_mask_grows_as_by_scipys_dilation_with_a_square(shape, pixels):
    masks = torch.rand(shape, generator=torch.Generator().manual_seed(0)) < 0.02
    masks[..., 0, 0] = True
    expected = ndimage.maximum_filter(masks.numpy(), 2 * pixels + 1, mode="constant", axes=(-2, -1))
    assert torch.equal(grown(masks, pixels), torch.from_numpy(expected))
