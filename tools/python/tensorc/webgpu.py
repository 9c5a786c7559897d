"""Runs functions on NumPy arrays through WebGPU. This is a whole host for `tensorc.codegen`, and a model for others."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike, NDArray

import tensorc
from tensorc import codegen

try:
    import wgpu
except ImportError as error:
    raise ImportError("tensorc.webgpu needs wgpu: pip install 'tensorc[webgpu]'") from error

__all__ = ["Device"]

_Array = NDArray[Any]
_MOST_PLANS = 256
_MOST_PIPELINES = 1024
# Lavapipe ends every loop after one pass once a thread has made 65,535 in all. A last loop of two passes shows that.
# It writes to a texture, since a kernel may have as many buffers as the device allows.
_LOOP_WITNESS = """
  var passes = 0u;
  loop {
    passes++;
    if (passes > grid.z) { break; }
  }
  if (passes < 2u) { textureStore(was_cut, 0, vec4(1u)); }
}
@group(1) @binding(0) var was_cut: texture_storage_1d<r32uint, write>;
"""


class Device:
    """A WebGPU device, with the plans and pipelines made for it.

    It takes a `wgpu.GPUDevice`, or else opens the fastest adapter, with f16 if that has it.
    """

    def __init__(self, device: wgpu.GPUDevice | None = None) -> None:
        self._device = _open_device() if device is None else device
        self._target: Literal["wgsl", "wgsl-f16"] = "wgsl-f16" if "shader-f16" in self._device.features else "wgsl"
        self._cuts_loops = "llvmpipe" in self._device.adapter.info["device"]
        self._plans: dict[object, codegen.Plan] = {}
        self._pipeline = functools.lru_cache(_MOST_PIPELINES)(self._create_pipeline)

    def run(self, function: tensorc.Function, /, *inputs: ArrayLike, **named_inputs: ArrayLike) -> Any:
        """Uploads the inputs, runs the function, and returns its result, or a tuple of several.

        Python's own numbers have 64 bits, which WGSL lacks: pass `np.float32(x)` or `np.int32(n)`.
        """
        if not isinstance(function, tensorc.Function):
            raise tensorc.Error(f"run takes what tensorc.compile or tensorc.jit made, not a {type(function).__name__}")
        arrays = [_as_array(each) for each in (*inputs, *named_inputs.values())]
        plan = self._plan(function, arrays, tuple(named_inputs))
        buffers = {
            "input": [self._upload(_memory_of(array), wgpu.BufferUsage.STORAGE) for array in arrays],
            "output": [self._allocate(_bytes_of(output)) for output in plan.outputs],
            "workspace": [self._allocate(size) for size in plan.workspace_buffers],
        }
        was_cut = self._create_flag() if self._cuts_loops else None
        self._submit(plan, buffers, was_cut)
        if was_cut and any(self._device.queue.read_texture({"texture": was_cut}, {"bytes_per_row": 4}, was_cut.size)):
            raise tensorc.Error("lavapipe ends a thread's loops after 65,535 passes, and this program needs more")
        for check in plan.checks:
            word = self._device.queue.read_buffer(buffers["workspace"][check.address.position], 0, 4)
            if fault := np.frombuffer(word, np.int32)[0]:
                raise tensorc.Error(f"{check.demand}, but {fault} is out of range")
        results = tuple(map(self._download, buffers["output"], plan.outputs))
        return results[0] if len(results) == 1 else results

    def _plan(self, function: tensorc.Function, arrays: list[_Array], names: tuple[str, ...]) -> codegen.Plan:
        key = (function, names, *((array.dtype, array.shape, array.strides) for array in arrays))
        plan = self._plans.get(key)
        if plan is None:
            count = len(arrays) - len(names)
            named = dict(zip(names, arrays[count:], strict=True))
            plan = codegen.generate(function, *arrays[:count], target=self._target, **named)
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            self._plans[key] = plan
        return plan

    def _submit(
        self, plan: codegen.Plan, buffers: dict[str, list[wgpu.GPUBuffer]], was_cut: wgpu.GPUTexture | None
    ) -> None:
        encoder = self._device.create_command_encoder()
        kernels = plan.kernels
        for step in plan.steps:
            if fill := step.fill:
                encoder.clear_buffer(buffers[fill.address.base][fill.address.position], 0, fill.bytes)
            elif launch := step.launch:
                kernel = kernels[launch.kernel]
                pipeline = self._pipeline(kernel.source, kernel.name)
                bound = [buffers[address.base][address.position] for address in launch.arguments]
                bound.append(self._upload(np.array(launch.sizes, np.int32), wgpu.BufferUsage.UNIFORM))
                compute = encoder.begin_compute_pass(label=step.name)
                compute.set_pipeline(pipeline)
                compute.set_bind_group(0, self._bind(pipeline, 0, [{"buffer": buffer} for buffer in bound]))
                if was_cut:
                    compute.set_bind_group(1, self._bind(pipeline, 1, [was_cut.create_view()]))
                compute.dispatch_workgroups(*launch.workgroups)
                compute.end()
        self._device.queue.submit([encoder.finish()])

    def _bind(self, pipeline: wgpu.GPUComputePipeline, group: int, resources: list[Any]) -> wgpu.GPUBindGroup:
        entries = [{"binding": n, "resource": resource} for n, resource in enumerate(resources)]
        return self._device.create_bind_group(layout=pipeline.get_bind_group_layout(group), entries=entries)

    # Large extents are sizes and not part of the source, so one pipeline serves many shapes.
    def _create_pipeline(self, source: str, name: str) -> wgpu.GPUComputePipeline:
        if self._cuts_loops:
            source = source.rstrip().removesuffix("}") + _LOOP_WITNESS
        module = self._device.create_shader_module(code=source)
        return self._device.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": name})

    def _allocate(self, size: int) -> wgpu.GPUBuffer:
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
        return self._device.create_buffer(size=_padded(size), usage=usage)

    def _create_flag(self) -> wgpu.GPUTexture:
        usage = wgpu.TextureUsage.STORAGE_BINDING | wgpu.TextureUsage.COPY_SRC
        return self._device.create_texture(size=(1, 1, 1), dimension="1d", format="r32uint", usage=usage)

    def _upload(self, data: _Array, usage: int) -> wgpu.GPUBuffer:
        padded = np.zeros(_padded(data.nbytes), np.uint8)
        padded[: data.nbytes] = data.view(np.uint8)
        return self._device.create_buffer_with_data(data=padded, usage=usage)

    def _download(self, buffer: wgpu.GPUBuffer, output: codegen.Descriptor) -> _Array:
        data = self._device.queue.read_buffer(buffer)
        return np.frombuffer(data, output.dtype.value, math.prod(output.shape)).reshape(output.shape)


def _open_device() -> wgpu.GPUDevice:
    try:
        adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
    except RuntimeError as error:
        raise tensorc.Error(f"WebGPU has no adapter here: {error}") from error
    return adapter.request_device_sync(required_features=sorted({"shader-f16"} & adapter.features))


def _padded(size: int) -> int:
    return max(-(-size // 16), 1) * 16


def _bytes_of(output: codegen.Descriptor) -> int:
    return math.prod(output.shape) * np.dtype(output.dtype.value).itemsize


def _as_array(value: ArrayLike) -> _Array:
    """Kernels take any strides, but an array with wide gaps is sooner packed than uploaded whole."""
    if isinstance(value, np.ma.MaskedArray):
        raise tensorc.Error("a masked array would lose its mask: pass its .filled()")
    array = np.asarray(value)
    is_usable = array.dtype.isnative and array.flags.aligned
    if is_usable and _memory_of(array).size <= 2 * array.size:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def _memory_of(array: _Array) -> _Array:
    """All that lies between an array's lowest element and its highest."""
    if array.size == 0:
        return array.reshape(0)
    falling = tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)
    rising = np.flip(array, falling) if falling else array
    last = sum((extent - 1) * stride for extent, stride in zip(rising.shape, rising.strides, strict=True))
    return as_strided(rising, (last // array.itemsize + 1,), (array.itemsize,))
