"""Each format, decoded and assembled, against its usual Python library decoding only."""

import io
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import replace

import fastavro
import numpy as np
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from benchmarks.measure import Result, race
from streamkm.formats.decoder import Decoder
from streamkm.formats.settings import FORMATS, Format, InputSettings
from streamkm.records import Messages
from streamkm.rows import Labels, Samples, Series
from streamkm.simulate.encode import AVRO_SCHEMA, encode
from streamkm.simulate.fleet import Fleet
