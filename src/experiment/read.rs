//! Checks a file's structure: its keys, and the kinds of value under them.

use std::collections::HashSet;

use super::{
    expect,
    expr::Value,
    keys::{self, Key, Kind},
    limits,
    node::{self, Data, Definition, Entry, Field, Fields, MOVE_STEPS_UP, Node},
    scope::{RESERVED_NAMES, Scope, is_param_name},
    source::{Checked, Source, WHOLE_FILE, problem},
    steps::{Step, verbs},
    types::{Experiment, Variant},
    user_kernels::KernelFiles,
};
use crate::base::error::{Result, suggest};

/// A driver's variable with one of these in its name makes it load or write a file.
const MARKS_OF_FILE_VARIABLES: [&str; 5] = ["INJECTION", "PATH", "DIRECTORY", "_FILE", "_PIPE"];
const DEVICE_CHOOSING_VARIABLES: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"];

impl Experiment {
    pub fn parse(name: &str, source: Source) -> Result<Self> {
        experiment(name, &source).map_err(|problem| source.explain(&problem))
    }
}

fn experiment(name: &str, source: &Source) -> Checked<Experiment> {
    let root = node::parse(&source.text)?;
    root.known_entries("an experiment", keys::EXPERIMENT)?;
    let Some(title) = root.get("title") else {
        return problem(&WHOLE_FILE, "the experiment has no `title`", "begin the file with `title = \"…\"`");
    };

    let mut experiment = Experiment {
        name: name.to_owned(),
        source: source.clone(),
        title: title.text("title")?,
        about: text_or_empty(&root, "about")?,
        tags: each_item(&root, "tags", |item| item.text("tags"))?,
        sources: each_item(&root, "sources", |item| item.text("sources"))?,
        columns: each_item(&root, "columns", |item| Scope::default().word(&item.field("columns")?))?,
        requires: optional_field(&root, "requires")?,
        steps: steps(&root, source, 0)?,
        params: each_entry(&root, "params", param)?,
        sweep: each_entry(&root, "sweep", axis)?,
        env: each_entry(&root, "env", variable)?,
        streams: each_entry(&root, "streams", |entry| definition(entry, "a stream", keys::STREAMS))?,
        buffers: each_entry(&root, "buffers", |entry| definition(entry, "a buffer", keys::BUFFER))?,
        files: KernelFiles::default(),
        kernels: each_entry(&root, "kernels", |entry| definition(entry, "a kernel", keys::KERNEL))?,
        variants: Vec::new(),
        expect: expectations(&root)?,
    };
    experiment.variants = variants(&root, source, &experiment.sweep)?;

    if experiment.variants.iter().any(|variant| experiment.steps_of(variant).is_empty()) {
        let help = "add `steps = [ { launch = \"k\", stream = \"s\" } ]` above the first [table]";
        return problem(&root.get("steps").unwrap_or(title).span, "the experiment has no `steps`", help);
    }
    Ok(experiment)
}

/// A file with no variants has one, named `default`.
fn variants(root: &Node, source: &Source, sweep: &[Vec<Field>]) -> Checked<Vec<Variant>> {
    let mut variants = Vec::new();
    let mut names = HashSet::new();
    for item in items(root, "variants")? {
        let variant = variant(item, source)?;
        if !names.insert(variant.name.clone()) {
            let span = &item.get("name").unwrap_or(item).span;
            return problem(span, format!("two variants are named `{}`", variant.name), "rename one");
        }
        for param in &variant.params {
            if sweep.iter().any(|axis| axis[0].key == param.key) {
                let help = "to run a variant at some points only, give it a `when`";
                return problem(&param.span, format!("`{}` is set here and in [sweep]", param.key), help);
            }
        }
        variants.push(variant);
    }

    if variants.is_empty() {
        variants.push(Variant { name: "default".to_owned(), ..Variant::default() });
    }
    Ok(variants)
}

fn variant(node: &Node, source: &Source) -> Checked<Variant> {
    node.known_entries("a variant", keys::VARIANT)?;
    let name = text_or_empty(node, "name")?;
    if name.is_empty() {
        return problem(&node.span, "a variant has no `name`", "add `name = \"…\"`");
    }

    Ok(Variant {
        name,
        mps: node.get("mps").map(mps).transpose()?,
        about: text_or_empty(node, "about")?,
        params: each_entry(node, "params", param)?,
        env: each_entry(node, "env", variable)?,
        steps: if node.get("steps").is_some() { Some(steps(node, source, 0)?) } else { None },
        when: optional_field(node, "when")?,
        requires: optional_field(node, "requires")?,
        expect: expectations(node)?,
    })
}

/// Reads `mps = true` or `mps = { threads_percent = 50 }`. An empty table turns MPS on.
fn mps(node: &Node) -> Checked<Field> {
    if !matches!(node.data, Data::Table(_)) {
        return node.field("mps");
    }
    match node.fields("`mps`", keys::MPS)?.list.pop() {
        Some(threads_percent) => Ok(threads_percent),
        None => Ok(Field { key: "mps".to_owned(), value: Value::Flag(true), span: node.span.clone() }),
    }
}

/// `depth` counts the steps that these are inside.
fn steps(parent: &Node, source: &Source, depth: usize) -> Checked<Vec<Step>> {
    each_item(parent, "steps", |item| step(item, source, depth))
}

fn step(node: &Node, source: &Source, depth: usize) -> Checked<Step> {
    if depth > limits::NESTING {
        let message = format!("steps nest past the limit of {} levels", limits::NESTING);
        return problem(&node.span, message, "use fewer");
    }

    let entries = node.entries("a step")?;
    for entry in entries {
        let Some(verb) = verbs().find(|verb| verb.key.name == entry.key) else { continue };
        let fields = node.fields(&format!("a `{}` step", entry.key), &verb.keys())?;
        if verb.has_steps() && node.get("steps").is_none() {
            return problem(&node.span, format!("`{}` has no `steps`", entry.key), "add `steps = [ … ]`");
        }
        let steps = steps(node, source, depth + 1)?;
        return Ok(Step { verb, subject: entry.field()?, fields, steps, line: source.line(&entry.key_span) });
    }
    refuse_step_without_verb(node, entries)
}

/// A key that no step has is probably the verb, misspelled.
fn refuse_step_without_verb(node: &Node, entries: &[Entry]) -> Checked<Step> {
    let verb_names = verbs().map(|verb| verb.key.name);
    match entries.iter().find(|entry| !is_key_of_some_step(&entry.key)) {
        Some(odd) => {
            problem(&odd.key_span, format!("unknown step `{}`", odd.key), suggest(&odd.key, verb_names))
        }
        None => problem(&node.span, "this step does nothing", suggest("", verb_names)),
    }
}

fn is_key_of_some_step(name: &str) -> bool {
    verbs().flat_map(|verb| verb.keys()).any(|key| key.name == name)
}

fn param(entry: &Entry) -> Checked<Field> {
    check_param_name(entry)?;
    entry.field()
}

fn check_param_name(entry: &Entry) -> Checked<()> {
    let name = entry.key.as_str();
    if name == "steps" && matches!(entry.node.data, Data::List(_)) {
        return problem(&entry.key_span, "`steps` is inside another table", MOVE_STEPS_UP);
    }

    if !is_param_name(name) {
        let help = format!("use letters, digits and `_`, and not {}", RESERVED_NAMES.join(", "));
        return problem(&entry.key_span, format!("`{name}` cannot name a param"), help);
    }
    Ok(())
}

/// The values of one swept param. There is at least one.
fn axis(entry: &Entry) -> Checked<Vec<Field>> {
    check_param_name(entry)?;
    let name = &entry.key;
    let mut values = Vec::new();
    for item in entry.node.list(name)? {
        values.push(item.field(name)?);
    }
    if values.is_empty() {
        return problem(&entry.node.span, format!("the sweep over `{name}` is empty"), "give it values");
    }

    let mut seen = HashSet::new();
    for field in &values {
        if !seen.insert(field.value.to_string()) {
            return problem(&field.span, format!("the sweep has `{}` twice", field.value), "remove one");
        }
    }
    Ok(values)
}

fn variable(entry: &Entry) -> Checked<Field> {
    let name = entry.key.as_str();
    let is_cuda_variable = name.starts_with("CUDA_")
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');

    let (why, help) = if !is_cuda_variable {
        ("only CUDA_* variables can", "use a name such as CUDA_DEVICE_MAX_CONNECTIONS")
    } else if MARKS_OF_FILE_VARIABLES.iter().any(|mark| name.contains(mark)) {
        ("an experiment does not choose files to load or write", "for MPS, use `mps = true`")
    } else if DEVICE_CHOOSING_VARIABLES.contains(&name) {
        ("every case runs on the same GPU", "choose the GPU with --device")
    } else {
        return entry.field();
    };
    problem(&entry.key_span, format!("`{name}` cannot be set: {why}"), help)
}

fn definition(entry: &Entry, what: &str, keys: &[Key]) -> Checked<Definition> {
    let mut fields = Fields { span: entry.key_span.clone(), list: Vec::new() };
    let mut lists = Vec::new();
    for inner in entry.node.known_entries(what, keys)? {
        let is_list = match keys.iter().find(|key| key.name == inner.key).map(|key| key.kind) {
            Some(Kind::Texts | Kind::Arguments) => true,
            Some(Kind::Dimensions) => matches!(inner.node.data, Data::List(_)),
            _ => false,
        };
        if is_list {
            inner.node.list(&inner.key)?;
            lists.push(inner.clone());
        } else {
            fields.list.push(inner.field()?);
        }
    }
    Ok(Definition { name: entry.key.clone(), fields, lists })
}

/// `expect` is one table, or a list of them.
fn expectations(node: &Node) -> Checked<Vec<Fields>> {
    let tables = match node.get("expect") {
        Some(Node { data: Data::List(tables), .. }) => tables.as_slice(),
        Some(table) => std::slice::from_ref(table),
        None => return Ok(Vec::new()),
    };
    let keys = expect::keys();
    tables.iter().map(|table| table.fields("`expect`", &keys)).collect()
}

fn optional_field(node: &Node, key: &str) -> Checked<Option<Field>> {
    node.get(key).map(|value| value.field(key)).transpose()
}

fn text_or_empty(node: &Node, key: &str) -> Checked<String> {
    match node.get(key) {
        Some(text) => text.text(key),
        None => Ok(String::new()),
    }
}

/// The items of the list under `key`, if there is one.
fn items<'a>(node: &'a Node, key: &str) -> Checked<&'a [Node]> {
    match node.get(key) {
        Some(list) => list.list(key),
        None => Ok(&[]),
    }
}

fn each_item<T>(node: &Node, key: &str, read: impl Fn(&Node) -> Checked<T>) -> Checked<Vec<T>> {
    items(node, key)?.iter().map(read).collect()
}

/// Reads each entry of the table under `key`, if there is one.
fn each_entry<T>(node: &Node, key: &str, read: impl Fn(&Entry) -> Checked<T>) -> Checked<Vec<T>> {
    let Some(table) = node.get(key) else { return Ok(Vec::new()) };
    table.entries(&format!("`{key}`"))?.iter().map(read).collect()
}
