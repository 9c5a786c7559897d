"""What the extension asks of a framework."""

import contextlib
import enum
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

from tensorc._core import Error, TorchInputs, TorchResults

Memory: TypeAlias = object
"""A DLPack capsule, NumPy's `__array_struct__`, or (address, DType, shape, strides in bytes, GPU's index or None).

For OpenCL the address is a `cl_mem`, here and in `Framework.address`, and the tuple ends with an offset in bytes.
"""


are_outputs_new = ContextVar("are_outputs_new", default=False)
"""Whether tensorc has just made the outputs that it is given, so that it may write them even if they are immutable."""


@contextlib.contextmanager
def filling() -> Iterator[None]:
    token = are_outputs_new.set(True)
    try:
        yield
    finally:
        are_outputs_new.reset(token)


class Role(enum.Enum):
    ARRAY = 0
    NUMBER = 1  # It takes the type of what it meets.
    SCALAR = 2  # It has a type, but like a number no device.
    TRACED = 3
    BLOCKS = 4
    NESTED = 5


class Form(enum.IntFlag):
    """What is still to be done to the elements in memory. A kernel does it as it reads them."""

    CONJUGATED = 1
    NEGATED = 2
    WEAK = 4  # They take the type of what they meet, as a number does.


class Framework:
    """Lends tensorc its arrays, and makes the results. A `dtype` here is a name such as "f32"."""

    has_streams = True
    """If not, a call on a GPU ends before it returns."""

    knows_graphs = False
    """Whether what it lends while a CUDA graph is captured stays that graph's."""

    mode_probes: tuple[Callable[[], object], ...] = ()
    """Every call runs these, and `is_tracing` if one gives a true value."""

    is_watched: Callable[[Any], bool] | None = None
    """Whether calls on an array that is not plain go to `divert`, as they do if it requires gradients."""

    has_mutable_arrays = True

    has_array_struct = False
    """Whether its arrays have NumPy's `__array_struct__`, so that those with plain elements need no export."""

    torch_inputs: TorchInputs | None = None
    """What reads the arrays that need no export."""

    torch_results: TorchResults | None = None
    """What makes results on the CPU in place of `from_capsule`."""

    before_call: Callable[[list[Any], list[Any]], None] | None = None
    """Gets the inputs and the given outputs of a call, once all are exported."""

    after_call: Callable[[list[Any], list[Any]], None] | None = None
    """Gets the inputs and all outputs of a call on a GPU, once its work is queued."""

    give_back: Callable[[Any], None] | None = None
    """Gets each receipt of `borrow` after that, if to drop it is not enough."""

    finish: Callable[[Any, bool], Any] | None = None
    """The last step for a new result. It is told whether any input has floats of 64 bits."""

    def __init__(self, name: str, role: Role = Role.ARRAY) -> None:
        self.name = name
        self.role = role

    def is_tracing(self) -> bool:
        """Whether all calls on its arrays now go to `divert`."""
        return False

    def divert(self, function: Any, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """Makes a call that the extension cannot make on its own."""
        raise NotImplementedError

    def export_input(self, array: Any) -> tuple[Any, ...]:
        """Its `Memory`, its `Form`, and anything else that must live until the call has been made."""
        raise NotImplementedError

    def export_output(self, array: Any) -> Memory:
        raise Error(f"a {type(array).__name__} cannot be written")

    def note_writes(self, arrays: Sequence[Any]) -> None:
        """These are about to be written."""

    def watch(self, arrays: Sequence[Any]) -> Callable[[], bool]:
        """For inputs that were just exported: a test of whether they must be exported again."""
        return lambda: False

    def from_capsule(self, capsule: object) -> Any:
        """A result on the CPU, which takes over the memory in a DLPack capsule."""
        raise NotImplementedError

    def current_stream(self, gpu: int) -> int:
        raise NotImplementedError

    def factory(self, dtype: str, shape: tuple[int, ...], gpu: int) -> Callable[[], Any]:
        """What allocates row-major arrays, each for the stream that is current then."""
        raise NotImplementedError

    def full(self, number: Any, dtype: str, gpu: int) -> Any:
        """An array of rank 0, filled on the current stream."""
        raise NotImplementedError

    def address(self, array: Any) -> int:
        """Where an array from `factory` or `full` starts. It may be used on the current stream at once."""
        raise NotImplementedError

    def borrow(self, size: int, gpu: int, stream: int) -> tuple[int, Any]:
        """The address of so many bytes of workspace for the current stream, and a receipt."""
        array = self.factory("u8", (size,), gpu)()
        return self.address(array), array

    def place_of(self, array: Any) -> Hashable | None:
        """Its device, or None if a call on it may have NumPy's arrays beside it."""
        return None

    def upload(self, array: Any, like: Any) -> Any:
        """A copy of one of NumPy's arrays, in the place of `like`."""
        raise NotImplementedError

    def assign(self, array: Any, values: Any) -> None:
        array[...] = values

    def free_cache(self, gpu: int) -> None:
        """Gives the memory that it keeps for reuse back to the driver."""
