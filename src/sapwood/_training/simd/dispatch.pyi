from types import ModuleType

ACTIVE_KERNELS: ModuleType | None
