"""python-crfsuite's interface. `docs/migrating.md` lists the differences."""

from crfkit.compat.pycrfsuite.item_sequence import ItemSequence
from crfkit.compat.pycrfsuite.tagger import Tagger
from crfkit.compat.pycrfsuite.trainer import BaseTrainer, CRFSuiteError, Trainer

# The release of CRFsuite whose behaviour and model format these classes follow.
CRFSUITE_VERSION = "0.12.2"

__all__ = ["CRFSUITE_VERSION", "BaseTrainer", "CRFSuiteError", "ItemSequence", "Tagger", "Trainer"]
