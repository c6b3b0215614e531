"""The features' names, which are PyRadiomics': `image_class_Feature`, in its order."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, lru_cache

from workers.features.profiles import Recipe

_CLASSES = {
    "shape": """
        Elongation Flatness LeastAxisLength MajorAxisLength Maximum2DDiameterColumn Maximum2DDiameterRow
        Maximum2DDiameterSlice Maximum3DDiameter MeshVolume MinorAxisLength Sphericity SurfaceArea
        SurfaceVolumeRatio VoxelVolume
    """,
    "firstorder": """
        10Percentile 90Percentile Energy Entropy InterquartileRange Kurtosis Maximum MeanAbsoluteDeviation Mean
        Median Minimum Range RobustMeanAbsoluteDeviation RootMeanSquared Skewness TotalEnergy Uniformity Variance
    """,
    "glcm": """
        Autocorrelation ClusterProminence ClusterShade ClusterTendency Contrast Correlation DifferenceAverage
        DifferenceEntropy DifferenceVariance Id Idm Idmn Idn Imc1 Imc2 InverseVariance JointAverage JointEnergy
        JointEntropy MCC MaximumProbability SumAverage SumEntropy SumSquares
    """,
    "gldm": """
        DependenceEntropy DependenceNonUniformity DependenceNonUniformityNormalized DependenceVariance
        GrayLevelNonUniformity GrayLevelVariance HighGrayLevelEmphasis LargeDependenceEmphasis
        LargeDependenceHighGrayLevelEmphasis LargeDependenceLowGrayLevelEmphasis LowGrayLevelEmphasis
        SmallDependenceEmphasis SmallDependenceHighGrayLevelEmphasis SmallDependenceLowGrayLevelEmphasis
    """,
    "glrlm": """
        GrayLevelNonUniformity GrayLevelNonUniformityNormalized GrayLevelVariance HighGrayLevelRunEmphasis
        LongRunEmphasis LongRunHighGrayLevelEmphasis LongRunLowGrayLevelEmphasis LowGrayLevelRunEmphasis RunEntropy
        RunLengthNonUniformity RunLengthNonUniformityNormalized RunPercentage RunVariance ShortRunEmphasis
        ShortRunHighGrayLevelEmphasis ShortRunLowGrayLevelEmphasis
    """,
    "glszm": """
        GrayLevelNonUniformity GrayLevelNonUniformityNormalized GrayLevelVariance HighGrayLevelZoneEmphasis
        LargeAreaEmphasis LargeAreaHighGrayLevelEmphasis LargeAreaLowGrayLevelEmphasis LowGrayLevelZoneEmphasis
        SizeZoneNonUniformity SizeZoneNonUniformityNormalized SmallAreaEmphasis SmallAreaHighGrayLevelEmphasis
        SmallAreaLowGrayLevelEmphasis ZoneEntropy ZonePercentage ZoneVariance
    """,
    "ngtdm": """
        Busyness Coarseness Complexity Contrast Strength
    """,
}
FEATURES = {feature_class: tuple(features.split()) for feature_class, features in _CLASSES.items()}

WAVELET_BANDS = tuple(f"wavelet-{band}" for band in ("LLH", "LHL", "LHH", "HLL", "HLH", "HHL", "HHH", "LLL"))


def log_name(sigma_mm: float) -> str:
    return f"log-sigma-{float(sigma_mm)}-mm-3D".replace(".", "-")


@cache
def feature_names(recipe: Recipe) -> tuple[str, ...]:
    """Every feature of a recipe."""
    images = ("original", *map(log_name, recipe.log_sigmas_mm), *WAVELET_BANDS)
    return tuple(
        f"{image}_{feature_class}_{feature}"
        for image in images
        for feature_class, features in FEATURES.items()
        if feature_class != "shape" or image == "original"
        for feature in features
    )


@dataclass(frozen=True)
class ChosenFeatures:
    """Some features of a recipe, in order."""

    names: tuple[str, ...]
    by_image: dict[str, dict[str, dict[str, str]]]
    """Image, then feature class, then the feature's short name, gives its full name."""


def select(recipe: Recipe, names: Collection[str] | None) -> ChosenFeatures:
    """The named features, or all. Raises ValueError for a name that the recipe lacks."""
    return _select(recipe, None if names is None else frozenset(names))


@lru_cache(maxsize=64)
def _select(recipe: Recipe, wanted: frozenset[str] | None) -> ChosenFeatures:
    names = feature_names(recipe)
    if wanted is not None:
        if unknown := sorted(wanted.difference(names)):
            hint = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(unknown[0], names, n=1))
            raise ValueError(f"This kind of image has no feature named {unknown[0]}.{hint}")
        names = tuple(name for name in names if name in wanted)
    by_image: dict[str, dict[str, dict[str, str]]] = {}
    for name in names:
        image, feature_class, feature = name.split("_")
        by_image.setdefault(image, {}).setdefault(feature_class, {})[feature] = name
    return ChosenFeatures(names, by_image)
