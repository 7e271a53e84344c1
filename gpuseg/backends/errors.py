"""The ways in which a GPU fails its caller."""


class DeviceError(RuntimeError):
    """The device that was asked for cannot be used."""


class CompileError(DeviceError):
    """CUDA's compiler or headers are missing, or do not suit the card."""


class DeviceFull(DeviceError, MemoryError):
    """Other users of a GPU have left no room to work in. That may pass."""

    @classmethod
    def of(cls, name: str) -> "DeviceFull":
        return cls(f"{name} has too little free memory")
