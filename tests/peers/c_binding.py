"""libplait_c through ctypes, declared from its header so that no function is left out."""

import ctypes
import re
from pathlib import Path

HEADER = Path(__file__).parents[2] / "core/c/include/plait/c.h"


class Failure(Exception):
    pass


class Binding:
    """Has the header's constants, types and functions, less their prefix."""

    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))
        code = " ".join(re.sub(r"//.*", "", HEADER.read_text()).split())
        for name, value in re.findall(r"PLAIT_(\w+) = (\w+)", code):
            setattr(self, name, int(value, 0))

        self.types = {"void": None, "double": ctypes.c_double, "const char*": ctypes.c_char_p}
        for name in ["int32", "uint32", "int64", "uint64"]:
            self.types[f"{name}_t"] = getattr(ctypes, f"c_{name}")
        for base, name in re.findall(r"typedef (\w+) (\w+);", code):
            self.types[name] = self.types[base]
        for result, name, listed in re.findall(r"typedef (\w+) \(\*(\w+)\)\((.*?)\);", code):
            self.types[name] = ctypes.CFUNCTYPE(*self.signature(result, listed))
        for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", code):
            fields = [
                (field, self.type(kind) * self.MAX_RANK if is_array else self.type(kind))
                for kind, field, is_array in re.findall(r" ([^;]+?) (\w+)(\[\w+\])?;", body)
            ]
            self.types[name] = type(name, (ctypes.Structure,), {"_fields_": fields})

        self.parameters = {}
        for result, name, listed in re.findall(r"_API ([\w *]+?) (plait_\w+)\((.*?)\);", code):
            function = getattr(self.library, name)
            function.restype, *function.argtypes = self.signature(result, listed)
            if result == "plait_status":
                self.parameters[name] = self.split(listed)

    @staticmethod
    def split(listed):
        return [] if listed == "void" else [p.strip().rsplit(" ", 1) for p in listed.split(",")]

    def signature(self, result, listed):
        return [self.type(result)] + [self.type(kind) for kind, _ in self.split(listed)]

    def type(self, spelling):
        return self.types.get(spelling, ctypes.c_void_p)

    def struct(self, name, **fields):
        kind = self.types[f"plait_{name}"]
        return kind(struct_size=ctypes.sizeof(kind), **fields)

    def call(self, name, *arguments):
        passed = [ctypes.byref(a) if isinstance(a, ctypes.Structure) else a for a in arguments]
        if status := getattr(self.library, f"plait_{name}")(*passed):
            raise Failure(status, self.library.plait_last_error().decode())

    def get(self, name, *arguments):
        """The last argument: a handle, a count or a struct."""
        kind = self.parameters[f"plait_{name}"][-1][0].rstrip("*")
        if kind.endswith("_info"):
            self.call(name, *arguments, info := self.struct(kind.removeprefix("plait_")))
            return info
        result = ctypes.c_uint64()
        self.call(name, *arguments, ctypes.byref(result))
        return result.value
