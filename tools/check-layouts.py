#!/usr/bin/env python3
"""Holds the recorder's hand-written layouts against real headers, by having a C compiler assert them.

    tools/check-layouts.py cupti INCLUDE...    # CUPTI's and the toolkit's include folders, of one version
    tools/check-layouts.py nvtx INCLUDE
    tools/check-layouts.py python INCLUDE...   # each is one Python's, such as /usr/include/python3.12
"""

import re
import subprocess
import sys
from pathlib import Path

RECORDER = Path(__file__).resolve().parent.parent / "recorder"
C_TYPES = {"u8": "char", "u16": "short", "u32": "int", "i32": "int", "[u32; 3]": "struct { int x[3]; }"}
# CUPTI before 12.4 does not report these.
LATER_CONSTANTS = ("OVERHEAD_",)


def read(name: str) -> str:
    return (RECORDER / name).read_text()


def camel_case(name: str) -> str:
    return re.sub(r"_(\w)", lambda found: found[1].upper(), name)


def equal(left: str, right: str) -> str:
    return f'_Static_assert(({left}) == ({right}), "{left}");'


def struct_checks(source: str, name: str, theirs: str) -> list[str]:
    """Each field of our struct has the offset and the size of theirs."""
    body = source.split(f"struct {name} {{")[1].split("}")[0]
    fields = re.findall(r"^    (?:pub )?(\w+): (.*),$", body, re.MULTILINE)
    members = " ".join(f"{C_TYPES.get(kind, 'long')} {camel_case(field)};" for field, kind in fields)
    lines = [f"typedef struct {{ {members} }} Ours_{theirs};"]
    for field, _ in fields:
        field = camel_case(field)
        lines.append(equal(f"offsetof({theirs}, {field})", f"offsetof(Ours_{theirs}, {field})"))
        lines.append(equal(f"sizeof((({theirs} *)0)->{field})", f"sizeof(((Ours_{theirs} *)0)->{field})"))
    return lines


def compile_checks(what: str, lines: list[str], folders: list[str]) -> None:
    command = ["cc", "-fsyntax-only", "-w", "-xc", "-", *(f"-I{folder}" for folder in folders)]
    subprocess.run(command, input="\n".join(["#include <stddef.h>", *lines]), text=True, check=True)
    print(f"{what}: {sum('_Static_assert' in line for line in lines)} checks hold")


def check_cupti(folders: list[str]) -> None:
    source = read("cupti/records.rs")
    headers = "".join(path.read_text() for folder in folders for path in Path(folder).glob("cupti_*.h"))
    lines = ["#include <cupti.h>"]
    for name, value in re.findall(r"pub const (\w+): \w+ = (.*);", source):
        theirs = f"CUPTI_{name}" if re.search(rf"\bCUPTI_{name}\b", headers) else f"CUPTI_ACTIVITY_{name}"
        if theirs in headers or not name.startswith(LATER_CONSTANTS):
            lines.append(equal(theirs, value))
    for name in ("CallbackData", "ResourceData", "GraphData"):
        lines += struct_checks(source, name, f"CUpti_{name}")
    for name, value in re.findall(r"const (STREAM_MEM_OP_\w+): u32 = (\d+);", read("calls/arguments.rs")):
        lines.append(equal(f"CU_{name}", value))
    lines.append(equal("sizeof(CUstreamBatchMemOpParams)", "48"))
    lines.append(equal("offsetof(CUstreamBatchMemOpParams, waitValue.value)", "16"))
    for name in re.findall(r"^    (\w+)\(&'a ", source, re.MULTILINE):
        versions = re.findall(rf"}} CUpti_Activity{name}(\d*);", headers)
        newest = max(versions, key=lambda version: int(version or 0))
        lines += struct_checks(source, name, f"CUpti_Activity{name}{newest}")
    attributes = (
        "COMPUTE_CAPABILITY_MAJOR COMPUTE_CAPABILITY_MINOR MULTIPROCESSOR_COUNT MAX_THREADS_PER_MULTIPROCESSOR "
        "MAX_BLOCKS_PER_MULTIPROCESSOR MAX_REGISTERS_PER_MULTIPROCESSOR MAX_SHARED_MEMORY_PER_MULTIPROCESSOR "
        "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"
    )
    numbers = read("driver.rs").split("[MPS_ENABLED, ")[1].split("]")[0].split(", ")
    for attribute, number in zip(attributes.split(), numbers, strict=True):
        lines.append(equal(f"CU_DEVICE_ATTRIBUTE_{attribute}", number))
    mps = re.findall(r"MPS_ENABLED: c_int = (\d+)", read("driver.rs"))[0]
    lines += ["#if CUDA_VERSION >= 12030", equal("CU_DEVICE_ATTRIBUTE_MPS_ENABLED", mps), "#endif"]
    arguments = {
        "cudaEventRecord_v3020": ["event", "stream"],
        "cudaEventRecordWithFlags_v11010": ["event", "stream"],
        "cudaStreamWaitEvent_v3020": ["stream", "event"],
        "cuEventRecord": ["hEvent", "hStream"],
        "cuStreamWaitEvent": ["hStream", "hEvent"],
        "cuLaunchHostFunc": ["hStream", "fn", "userData"],
        "cuStreamAddCallback": ["hStream", "callback", "userData"],
        "cuLaunchKernelEx": ["config", "f"],
        "cuDeviceGetAttribute": ["pi", "attrib"],
        "cuStreamWaitValue32_v2": ["stream", "addr", "value"],
        "cuStreamBatchMemOp_v2": ["stream", "count", "paramArray"],
        "cuWaitExternalSemaphoresAsync": ["extSemArray", "paramsArray", "numExtSems", "stream"],
    }
    for function, names in arguments.items():
        lines += [equal(f"offsetof({function}_params, {name})", str(8 * at)) for at, name in enumerate(names)]
    compile_checks(folders[0], lines, folders)


def check_nvtx(folders: list[str]) -> None:
    source = read("nvtx/mod.rs")
    lines = ["#include <nvtx3/nvToolsExt.h>", *struct_checks(source, "EventAttributes", "nvtxEventAttributes_t")]
    payloads = read("nvtx/payloads.rs").replace("r#type", "type")
    lines.append("#include <nvtx3/nvToolsExtPayload.h>")
    for name in ("SchemaAttr", "SchemaEntry", "Data"):
        lines += struct_checks(payloads, name, f"nvtxPayload{name}_t")
    for name in ("ModuleInfo", "ModuleSegment"):
        lines += struct_checks(payloads, name, f"nvtxExt{name}_t")
    for name, value in re.findall(r"const ((?:EXT_)?PAYLOAD_\w+): \w+ = (.*);", payloads):
        lines.append(equal(f"NVTX_{name}", value.replace("1 <<", "1ull <<")))
    for name, value in re.findall(r"const ((?:ETID|CB|MESSAGE)_\w+): \w+ = (.*);", source):
        lines.append(equal(f"NVTX_{name}", value))
    names = (
        "CORE_RangeStartEx CORE_RangeStartA CORE_RangeStartW CORE_RangeEnd CORE_RangePushEx CORE_RangePushA "
        "CORE_RangePushW CORE_RangePop CORE2_DomainRangeStartEx CORE2_DomainRangeEnd CORE2_DomainRangePushEx "
        "CORE2_DomainRangePop CORE2_DomainRegisterStringA CORE2_DomainRegisterStringW CORE2_DomainCreateA "
        "CORE2_DomainCreateW"
    )
    for name, number in zip(names.split(), re.findall(r"\((\d+), \w+ as \*const", source), strict=True):
        lines.append(equal(f"NVTX_CBID_{name}", number))
    for number, name in enumerate(["UNSIGNED_INT64", "INT64", "DOUBLE", "UNSIGNED_INT32", "INT32", "FLOAT"], 1):
        lines.append(equal(f"NVTX_PAYLOAD_TYPE_{name}", str(number)))
    compile_checks(folders[0], lines, folders)


def python_layout(minor: int) -> dict[str, list[str]]:
    """Each version's layout starts from the one before."""
    layout = {}
    for version in range(10, minor + 1):
        body = read("places/python/layout.rs").split(f"const PYTHON_3_{version}: Layout =")[1].split("};")[0]
        for name, value in re.findall(r"(\w+): (&\[.*?\]|[\w()]+)", body):
            layout[name] = re.findall(r"\d+", value)
    return layout


def check_python(folder: str) -> None:
    minor = int(re.findall(r"define PY_MINOR_VERSION\s+(\d+)", Path(folder, "patchlevel.h").read_text())[0])
    frame = "PyFrameObject" if minor == 10 else "_PyInterpreterFrame"
    header = "frameobject.h" if minor == 10 else f"internal/pycore_{'interp' if minor >= 14 else ''}frame.h"
    through_cframe = ["PyThreadState, cframe", "_PyCFrame, current_frame"]
    to_frame = {10: ["PyThreadState, frame"], 11: through_cframe, 12: through_cframe}
    instruction = {10: "f_lasti", 11: "prev_instr", 12: "prev_instr"}.get(minor, "instr_ptr")
    theirs = {
        "to_frame": to_frame.get(minor, ["PyThreadState, current_frame"]),
        "state_thread_id": [] if minor == 10 else ["PyThreadState, native_thread_id"],
        "state_status": [] if minor < 12 else ["PyThreadState, _status"],
        "code_qualified_name": [] if minor == 10 else ["PyCodeObject, co_qualname"],
        "debug_collector": [] if minor < 13 else ["_Py_DebugOffsets, interpreter_state.gc", "_Py_DebugOffsets, gc.collecting"],
        "frame_code": [f"{frame}, {'f_code' if minor < 13 else 'f_executable'}"],
        "frame_previous": [f"{frame}, {'f_back' if minor == 10 else 'previous'}"],
        "frame_instruction": [f"{frame}, {instruction}"],
        "code_first_line": ["PyCodeObject, co_firstlineno"],
        "code_file": ["PyCodeObject, co_filename"],
        "code_name": ["PyCodeObject, co_name"],
        "code_lines": ["PyCodeObject, co_linetable"],
        "code_instructions": [] if minor == 10 else ["PyCodeObject, co_code_adaptive"],
    }
    ours = python_layout(minor)
    lines = ["#define Py_BUILD_CORE", "#include <Python.h>", f"#include <{header}>"]
    lines += ["#include <internal/pycore_interp.h>", "#include <internal/pycore_runtime.h>"]
    for name, members in theirs.items():
        lines += [equal(f"offsetof({member})", offset) for member, offset in zip(members, ours[name], strict=True)]
    lines.append(equal("sizeof(PyASCIIObject)", ours["ascii_data"][0]))
    lines.append(equal("sizeof(PyCompactUnicodeObject)", ours["compact_data"][0]))
    constants = dict(re.findall(r"const (\w+): usize = (\d+);", read("places/python/layout.rs")))
    for member, name in [
        ("PyObject, ob_type", "OBJECT_TYPE"),
        ("PyVarObject, ob_size", "OBJECT_LENGTH"),
        ("PyASCIIObject, length", "OBJECT_LENGTH"),
        ("PyBytesObject, ob_sval", "BYTES_DATA"),
        ("PyASCIIObject, state", "TEXT_STATE"),
        ("PyThreadState, prev", "STATE_PREVIOUS"),
        ("PyThreadState, next", "STATE_NEXT"),
        ("PyThreadState, interp", "STATE_INTERPRETER"),
    ]:
        lines.append(equal(f"offsetof({member})", constants[name]))
    if minor < 13:
        first, pointer, flag = (f"offsetof(PyInterpreterState, gc.{name})" for name in ("generations", "generation0", "collecting"))
        lines.append(equal(f"{pointer} - {first}", constants["GENERATIONS_BEFORE_POINTER"]))
        lines.append(equal(f"{flag} - {pointer}", constants["COLLECTING_AFTER_POINTER"]))
    compile_checks(folder, lines, [folder])


def main() -> None:
    match sys.argv[1:]:
        case ["cupti", *folders] if folders:
            check_cupti(folders)
        case ["nvtx", *folders] if folders:
            check_nvtx(folders)
        case ["python", *folders] if folders:
            for folder in folders:
                check_python(folder)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
