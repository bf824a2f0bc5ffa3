"""CMake's sources."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from kernelbot.onboard.build_tools import gpu_options, presets
from kernelbot.onboard.build_tools.build_file import BuildFile, BuildTool, Choice, Command, switches
from kernelbot.onboard.compilers import CXX, HIP, NAME, Compiler, Language, program_of
from kernelbot.onboard.project import Project
from kernelbot.onboard.quoting import JOBS, Options, spelt

_ARGUMENT = r'(?:"[^"]*"|[^\s")]+)'
_DECLARATIONS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf'option\s*\(\s*(?P<name>\w+)\s+(?P<help>"[^"]*")(?:\s+(?P<default>{_ARGUMENT}))?',
        rf'\bset\s*\(\s*(?P<name>\w+)\s+(?P<default>{_ARGUMENT})\s+CACHE\s+(?!INTERNAL)(?P<type>\w+)\s+(?P<help>"[^"]*")',
        # ECMWF's ecbuild.
        r'ecbuild_add_option\s*\(\s*FEATURE\s+(?P<feature>\w+)(?=[^)]*DESCRIPTION\s+(?P<help>"[^"]*"))'
        r"[^)]*DEFAULT\s+(?P<default>\w+)",
    )
]
_TARGET_NAME = re.compile(r"(\w+_)?(AMD_?GPU|GPU|OFFLOAD|HIP|ROCM)_?(ARCH(S|ITECTURES?)?|TARGETS)")
_TRUE, _FALSE = ("ON", "TRUE", "YES", "Y", "1"), ("OFF", "FALSE", "NO", "N", "0", "")
_PRODUCT = re.compile(r"(?i)add_(?:executable|library)\s*\(\s*([^\s)]++)(?!\s+(?:STATIC|INTERFACE))")


class Declared(NamedTuple):
    name: str
    default: str
    description: str
    is_switch: bool


def command(source: str, folder: str, options: Options) -> str:
    def given(*names: str) -> list[str]:
        return [word for name in names if (value := options.get(name)) for word in (name, value)]

    configure = shlex.join(["cmake", "-S", source, *given("--preset", "-G"), "-B", folder])
    variables = spelt({name: value for name, value in options.items() if name.startswith("-D")})
    return " ".join([configure, *variables, "&&", shlex.join(["cmake", "--build", folder, *given("--config")]), JOBS])


def declared(text: str) -> Iterator[Declared]:
    for found in (found.groupdict("") for pattern in _DECLARATIONS for found in pattern.finditer(text)):
        name, description = found.get("name") or f"ENABLE_{found['feature']}", " ".join(found["help"][1:-1].split())
        yield Declared(name, found["default"].strip('"'), description, found.get("type", "BOOL") == "BOOL")


def meaning(value: str) -> str:
    """CMake has many words for true and false."""
    return "ON" if value.upper() in _TRUE else "OFF" if value.upper() in _FALSE else value


def variable(language: Language, what: str) -> str:
    return f"CMAKE_{language.name.replace('+', 'X')}_{what}"


def read(project: Project, file: str) -> str:
    named = re.search(r'(?im)^\s*project\s*\(\s*"?([^\s")]*)', project.code(file))
    if "/" in file and not named:
        return ""
    text = project.code_with(file, r"CMakeLists\.txt|^(?!.*[Tt]oolchain).*\.cmake")
    return text.replace("${PROJECT_NAME}", named[1]) if named else text


def _choices(found: BuildFile) -> Iterator[Choice]:
    for preset in presets.read(found.project, found.folder):
        values = preset.environment | preset.variables
        settles = " ".join(f"{name}={value}" for name, value in values.items())
        turned_on = " ".join(f"{name}={value}" for name, value in values.items() if meaning(value or "") != "OFF")
        if gpu_options.mentions_a_gpu(f"{preset.name} {turned_on}"):
            configuration = {"--config": "Release"} if "Multi-Config" in preset.generator else {}
            yield Choice({"--preset": preset.name} | configuration, preset.display_name, settles)
    yield from switches(
        (f"-D{option.name}", value, option.description)
        for option in declared(found.text)
        for value in _values(option, found.text)
        if value != meaning(option.default)
    )
    for file in found.project.below(found.folder):
        if re.search(r"[Tt]oolchain.*\.cmake$", file) and NAME.search(text := found.project.code(file)):
            yield Choice({"-DCMAKE_TOOLCHAIN_FILE": posixpath.relpath(file, found.folder)}, "", text)


def _values(option: Declared, text: str) -> list[str]:
    """Those of a string are in a property, or else in its description."""
    if option.is_switch:
        return ["ON"]
    listed = re.search(rf"CACHE\s+{option.name}\s+PROPERTY\s+STRINGS\s([^)$]*)\)", text)
    names = re.findall(r"\w+", listed[1] if listed else option.description)
    is_a_list = listed or option.default in names
    return [name for name in names if is_a_list and gpu_options.is_gpu_switch(name) and name.upper() != "GPU"]


def _draft(found: BuildFile) -> Command:
    variables = {"CMAKE_BUILD_TYPE": "Release"} | _targets(found)
    for compiler in [] if "-DCMAKE_TOOLCHAIN_FILE" in found.choice.options else reversed(found.compilers):
        variables |= _compiler(found, compiler)
    settled = {name for name in variables if f"{name}=" in found.choice.settles}
    settled -= set(_targets(found) if found.chosen_target else ())
    ours = {f"-D{name}": value for name, value in variables.items() if name not in settled}
    folder = found.project.build_folder
    programs = re.findall(r"(?i)\badd_executable\s*\(\s*([\w.+-]+)\s", found.text)
    binaries = [f"{folder}/**/{name}" for name in programs] if programs == _PRODUCT.findall(found.text) else []
    return Command(command(found.folder, folder, {**found.choice.options, **ours}), binaries)


def _targets(found: BuildFile) -> dict[str, str]:
    """Only a variable that the project declares, or HIP does, is sure to be one."""
    taken = found.target_variables()
    names = [name for name, *_ in declared(found.text) if _TARGET_NAME.fullmatch(name) or name in taken]
    if HIP in found.offloaded:
        names.append("CMAKE_HIP_ARCHITECTURES" if _has_hip_language(found) else "GPU_TARGETS")
    return {name: found.target for name in names if found.lacks_target(name) or name.startswith("CMAKE")}


def _compiler(found: BuildFile, compiler: Compiler) -> dict[str, str]:
    language, words, flags = compiler.language, compiler.command.split(), found.flags(compiler)
    if language is HIP:
        language, flags = HIP if _has_hip_language(found) else CXX, []
        # CMake refuses hipcc, and finds the compiler behind it.
        if language is HIP and posixpath.basename(program_of(compiler.command)) == "hipcc":
            return {}
    name, flags_name = variable(language, "COMPILER"), variable(language, "FLAGS")
    overwrites = re.search(rf"(?i:set)\s*\(\s*{flags_name}\s(?![^)]*{flags_name})", found.text)
    if overwrites or flags_name in found.choice.settles or not flags:
        return {name: ";".join(words + flags)}
    return {name: ";".join(words), flags_name: " ".join(flags)}


def _has_hip_language(found: BuildFile) -> bool:
    return bool(re.search(r"(?i:enable_language|project)\s*\([^)]*\bHIP\b", found.text))


TOOL = BuildTool("cmake", read, _choices, _draft, declares_fortran=True)
