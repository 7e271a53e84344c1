from . import files as files
from . import metrics as metrics
from .backends.errors import DeviceError as DeviceError
from .backends.memory import free_gpu_memory as free_gpu_memory
from .core.result import Segmentation as Segmentation
from .files import read as read
from .methods.adaptive import adaptive_kmeans as adaptive_kmeans
from .methods.clustering import fcm as fcm
from .methods.clustering import kmeans as kmeans
from .methods.clustering import threshold as threshold
from .methods.mammogram import mammogram as mammogram
from .methods.mammogram.result import Mammogram as Mammogram
from .methods.model import Model as Model
from .methods.subject import subject as subject
from .methods.targets import segment as segment
from .operations.cleaning import clean as clean
from .operations.filtering import enhance as enhance
from .operations.filtering import smooth as smooth
from .operations.regions import regions as regions
from .operations.splitting import split as split
from .picture import Picture as Picture
from .runs.fit import fit as fit
from .runs.streaming import stream as stream

__version__: str
