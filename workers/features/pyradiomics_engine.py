"""Features by PyRadiomics itself, for checking one engine against the other."""

import logging
import warnings

from workers.features.filters import filtered_values
from workers.features.levels import GreyLevels
from workers.features.names import ChosenFeatures, log_name
from workers.features.profiles import Recipe
from workers.features.region import Region
from workers.imaging.volume import Volume

try:
    from radiomics.featureextractor import RadiomicsFeatureExtractor
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'PyRadiomics is not installed. Run `pip install ".[pyradiomics]"` in your clone, or use the numba engine.'
    ) from error

logging.getLogger("radiomics").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"radiomics\.")


def measure(image: Volume, mask: Volume, recipe: Recipe, selection: ChosenFeatures) -> dict[str, float]:
    """The selected features of an image and a mask that share a grid."""
    # PyRadiomics has no limits of its own, so it gets only the regions that our engine accepts.
    region = Region(mask)
    for _, filtered in filtered_values(image, region, recipe, selection.by_image):
        GreyLevels(filtered, region, recipe.bin_width)

    sigmas = [sigma for sigma in recipe.log_sigmas_mm if log_name(sigma) in selection.by_image]
    extractor = RadiomicsFeatureExtractor(binWidth=recipe.bin_width, sigma=sigmas, additionalInfo=False)
    extractor.enableImageTypeByName("LoG", bool(sigmas))
    extractor.enableImageTypeByName("Wavelet", any(name.startswith("wavelet") for name in selection.by_image))
    wanted: dict[str, set[str]] = {}
    for classes in selection.by_image.values():
        for feature_class, features in classes.items():
            wanted.setdefault(feature_class, set()).update(features)
    extractor.disableAllFeatures()
    extractor.enableFeaturesByName(**{feature_class: sorted(features) for feature_class, features in wanted.items()})
    values = extractor.execute(image.to_sitk(), mask.to_sitk())
    return {name: float(values[name]) for name in selection.names}
