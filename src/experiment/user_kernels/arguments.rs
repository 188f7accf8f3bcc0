//! A custom kernel's `args`, and whether its parameters take them.

use super::Surroundings;
use crate::{
    base::{error::suggest, keyword::Keyword, units::count},
    experiment::{
        arrays,
        node::{Data, Definition, Node},
        scope::Scope,
        source::{Checked, problem},
    },
    kernels::image::Entry,
    plan::{Argument, Scalar},
};

const POINTER_BYTES: u32 = 8;
const HOW_TO_WRITE_ARGUMENTS: &str = "an argument is a buffer's name, or a type and a value: { i32 = \"n\" }";

/// An argument, and how the file gives it.
pub struct Written<'a> {
    pub argument: Argument,
    /// A buffer has none.
    scalar: Option<Scalar>,
    node: &'a Node,
}

pub fn argument<'a>(node: &'a Node, scope: &Scope, around: &Surroundings<'_>) -> Checked<Written<'a>> {
    if node.text("args").is_ok() {
        let array = around.arrays.resolve(&node.field("args")?, scope).map_err(|mut problem| {
            problem.help += &format!("\n{HOW_TO_WRITE_ARGUMENTS}");
            problem
        })?;
        return Ok(Written { argument: Argument::Array(array), scalar: None, node });
    }

    let entries = if let Data::Table(entries) = &node.data { entries.as_slice() } else { &[] };
    let [entry] = entries else {
        return problem(&node.span, "this argument needs one type", HOW_TO_WRITE_ARGUMENTS);
    };
    let Some(scalar) = Scalar::from_word(&entry.key) else {
        let help = match scalar_of(&entry.key) {
            Some(scalar) => format!("C's `{}` is `{scalar}`", entry.key),
            None => suggest(&entry.key, Scalar::words()).to_string(),
        };
        return problem(&entry.key_span, format!("`{}` is not a type", entry.key), help);
    };
    let bits = arrays::bits(scalar, &entry.field()?, scope)?;
    Ok(Written { argument: Argument::Bits(bits), scalar: Some(scalar), node })
}

/// The driver does not check them, and a kernel would read whatever lies beside a short one.
pub fn check_arguments(arguments: &[Written<'_>], entry: &Entry, definition: &Definition) -> Checked<()> {
    let Entry { name, parameters, .. } = entry;
    let sizes: Vec<String> = parameters.iter().map(u32::to_string).collect();
    let help = if parameters.is_empty() {
        "remove `args`".to_owned()
    } else if parameters.iter().any(|&bytes| bytes > POINTER_BYTES) {
        "a struct cannot be passed: wrap the kernel in one that takes the struct's members".to_owned()
    } else if let Some(types) = entry.parameter_types() {
        format!("its parameters are: {}", types.join(", "))
    } else {
        format!("its parameters have {} bytes", sizes.join(", "))
    };

    if arguments.len() != parameters.len() {
        let message = format!(
            "`{name}` takes {}, and `args` has {}",
            count(parameters.len(), "argument"),
            arguments.len()
        );
        return problem(definition.span_of("args"), message, help);
    }
    for (position, (written, &bytes)) in (1..).zip(arguments.iter().zip(parameters)) {
        let given = written.scalar.map_or(POINTER_BYTES, Scalar::bytes);
        if given != bytes {
            let wanted = count(bytes as usize, "byte");
            let message =
                format!("parameter {position} of `{name}` has {wanted}, and this argument has {given}");
            return problem(&written.node.span, message, help);
        }
    }
    check_types(arguments, entry)
}

fn check_types(arguments: &[Written<'_>], entry: &Entry) -> Checked<()> {
    let types = entry.parameter_types().unwrap_or_default();
    for (position, (written, c_type)) in (1..).zip(arguments.iter().zip(&types)) {
        if let Some(help) = how_to_mend(written, c_type) {
            let given = match (&written.argument, written.scalar) {
                (Argument::Array(array), _) => format!("a buffer of {}", array.element),
                (_, scalar) => scalar.map(|scalar| scalar.to_string()).unwrap_or_default(),
            };
            let name = &entry.name;
            let message =
                format!("parameter {position} of `{name}` is `{c_type}`, and this argument is {given}");
            return problem(&written.node.span, message, help);
        }
    }
    Ok(())
}

/// `None` if the argument suits the type, or if the type is one of the user's own.
fn how_to_mend(written: &Written<'_>, c_type: &str) -> Option<String> {
    if let Some(pointee) = c_type.strip_suffix('*') {
        return match &written.argument {
            Argument::Array(array) => element_of(pointee)
                .filter(|&wanted| !suits(array.element, wanted))
                .map(|wanted| format!("give `{}` type = \"{wanted}\"", array.name)),
            Argument::Bits(0) => None,
            Argument::Bits(_) => Some("give a buffer's name, or { u64 = 0 } for a null pointer".to_owned()),
        };
    }
    let wanted = scalar_of(c_type)?;
    (!written.scalar.is_some_and(|given| suits(given, wanted))).then(|| format!("write {{ {wanted} = … }}"))
}

/// C converts between signed and unsigned without changing a bit.
fn suits(given: Scalar, wanted: Scalar) -> bool {
    given == wanted || (is_integer(given) && is_integer(wanted) && given.bytes() == wanted.bytes())
}

/// What a buffer must hold for a pointer to this type. `None` if any will do: kernels move data of every type
/// through pointers to bytes and to vectors of integers.
fn element_of(pointee: &str) -> Option<Scalar> {
    let words: Vec<&str> = pointee.split(' ').filter(|word| !matches!(*word, "const" | "volatile")).collect();
    match words.join(" ").as_str() {
        "char" | "unsigned char" => None,
        "__half2" => Some(Scalar::F16),
        "__nv_bfloat162" => Some(Scalar::Bf16),
        "float2" | "float3" | "float4" => Some(Scalar::F32),
        "double2" | "double3" | "double4" => Some(Scalar::F64),
        plain => scalar_of(plain),
    }
}

fn is_integer(scalar: Scalar) -> bool {
    scalar.range().is_some()
}

fn scalar_of(c_type: &str) -> Option<Scalar> {
    Some(match c_type {
        "__half" | "half" => Scalar::F16,
        "__nv_bfloat16" => Scalar::Bf16,
        "float" => Scalar::F32,
        "double" => Scalar::F64,
        "char" | "signed char" => Scalar::I8,
        "short" => Scalar::I16,
        "int" => Scalar::I32,
        "long" | "long long" => Scalar::I64,
        "bool" | "unsigned char" => Scalar::U8,
        "unsigned short" => Scalar::U16,
        "unsigned int" | "unsigned" => Scalar::U32,
        "unsigned long" | "unsigned long long" | "size_t" => Scalar::U64,
        _ => return None,
    })
}
