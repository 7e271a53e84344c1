"""The exceptions that are raised when a GPU cannot be used."""


class DeviceError(RuntimeError):
    """The device that was asked for cannot be used."""


class CompileError(DeviceError):
    """CUDA's compiler or headers are missing, or do not suit the card."""


class DeviceFull(DeviceError, MemoryError):
    """Other programs have left too little free memory on a GPU. It may be usable again later."""

    @classmethod
    def of(cls, name: str) -> "DeviceFull":
        return cls(f"{name} has too little free memory")
