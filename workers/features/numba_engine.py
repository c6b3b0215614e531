"""Features by our own compiled kernels."""

from workers.features.classes import firstorder, glcm, gldm, glrlm, glszm, ngtdm, shape
from workers.features.filters import filtered_values
from workers.features.levels import GreyLevels
from workers.features.names import ChosenFeatures
from workers.features.profiles import Recipe
from workers.features.region import Region
from workers.imaging.volume import Volume

_CLASSES = {
    "firstorder": firstorder.features,
    "glcm": glcm.features,
    "gldm": gldm.features,
    "glrlm": glrlm.features,
    "glszm": glszm.features,
    "ngtdm": ngtdm.features,
}


def measure(image: Volume, mask: Volume, recipe: Recipe, selection: ChosenFeatures) -> dict[str, float]:
    """The selected features of an image and a mask that share a grid, from only the matrices that they need."""
    region = Region(mask)
    result = dict.fromkeys(selection.names, float("nan"))
    for image_name, values in filtered_values(image, region, recipe, selection.by_image):
        levels = GreyLevels(values, region, recipe.bin_width)
        for feature_class, names in selection.by_image[image_name].items():
            found = (
                shape.features(region, names) if feature_class == "shape" else _CLASSES[feature_class](levels, names)
            )
            for feature, name in names.items():
                result[name] = found[feature]
    return result
