"""A model file whose risks can be read off its counts."""

from models.files.card import Card
from models.necrosis.fractionation import Fractionation
from models.necrosis.model_file import CountedNode, NetworkFile
from models.necrosis.variables import NECROSIS
from models.statistics.estimate import Estimate


def white_matter_model(synthetic=True):
    """Of 1,000 patients with the maximum in white matter, 700 had necrosis, and of 3,000 others 300."""

    def node(name, counts, *parents):
        return CountedNode(name=name, variable=name, states=((0,), (1,)), parents=parents, counts=counts)

    blank = dict.fromkeys(("profile", "profile_hash", "paper_auc")) | {
        n: {} for n in ("ranges", "categories", "settings")
    }
    card = Card(
        task="necrosis", name="network", mode="validated", event=NECROSIS.event, released=True, synthetic=synthetic,
        lesions=4000, patients=4000, events=1000, validated_auc=Estimate(0.8, 0.75, 0.85), limits=(),
        training_patients=(), versions={}, **blank,
    )  # fmt: skip
    return NetworkFile(
        format_version=1,
        card=card,
        variables=(NECROSIS["diabetes"], NECROSIS["max_dose_in_white_matter"]),
        nodes=(
            node("diabetes", (3600, 400)),
            node("max_dose_in_white_matter", (3000, 1000)),
            node("necrosis", (2700, 300, 300, 700), "max_dose_in_white_matter"),
        ),
        fractionations=(Fractionation.stated("33x2"),),
        alpha_beta_gy=2,
    )
