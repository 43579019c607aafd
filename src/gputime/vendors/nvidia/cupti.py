"""Which of the two CUPTIs a machine needs, where the driver's version does not tell."""

from pathlib import Path

from gputime.native import native_file

# PCI ids rise with the generations, and Turing's begin here.
_FIRST_TURING_ID = 0x1E00


def cupti_for_old_gpus(bound_devices: Path = Path("/sys/bus/pci/drivers/nvidia")) -> Path | None:
    """CUPTI 13 dropped Volta and older, which its driver still runs. The collector must choose before
    CUDA can list devices, so the choice is made here."""
    ids = [int(path.read_text(), 16) for path in bound_devices.glob("*:*/device")]
    return native_file("cupti12/libcupti.so.12") if any(pci_id < _FIRST_TURING_ID for pci_id in ids) else None
