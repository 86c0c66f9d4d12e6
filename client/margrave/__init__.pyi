from .errors import InvalidInput as InvalidInput
from .specs import MaxMargin as MaxMargin
