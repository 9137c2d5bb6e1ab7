from . import layers as layers
from . import models as models
from .errors import PictureError as PictureError
from .errors import WeightsError as WeightsError
from .evaluation.protocols import evaluate as evaluate
from .hub.card import ModelCard as ModelCard
from .inference.api import reflection_score as reflection_score
from .inference.api import restore as restore
from .inference.api import separate as separate
from .inference.export import export_onnx as export_onnx
from .losses.labels import unified_label as unified_label
from .losses.unified import UnifiedLoss as UnifiedLoss
from .models.wrapped import Wrapped as Wrapped
from .training.loop import train as train
from .training.recipe import Recipe as Recipe
from .zoo.factories import gfrrn as gfrrn
from .zoo.factories import grl as grl
from .zoo.loading import from_pretrained as from_pretrained
from .zoo.table import list_pretrained as list_pretrained

__version__: str
