//! The source keeps to docs/architecture.md.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::common::{committed, repository};

/// The rows of the page's table of modules, as paths from `src/`.
fn documented() -> Vec<String> {
    let page = committed("docs/architecture.md");
    let (_, table) = page.split_once("| In `src/` | Job |").unwrap();
    let rows = table.lines().skip(2).take_while(|line| line.starts_with('|'));
    let names = rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2));
    names.map(|name| name.trim_end_matches('/').to_owned()).collect()
}

fn folders(parent: &Path) -> Vec<String> {
    let entries = fs::read_dir(parent).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir());
    entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

#[test]
fn the_page_names_every_module_and_no_other() {
    let mut modules = Vec::new();
    for outer in folders(&repository("src")) {
        for inner in folders(&repository("src").join(&outer)) {
            modules.push(format!("{outer}/{inner}"));
        }
        modules.push(outer);
    }
    let mut documented = documented();
    modules.sort();
    documented.sort();
    assert_eq!(documented, modules);
}

/// The top-level modules that a file names after `crate::`, outside its tests.
fn imports(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        let Some(group) = path.strip_prefix('{') else {
            names.push(first_word(path));
            continue;
        };
        names.push(first_word(group));
        let mut depth = 0;
        for (at, character) in group.char_indices() {
            match character {
                '{' => depth += 1,
                '}' if depth == 0 => break,
                '}' => depth -= 1,
                ',' if depth == 0 => names.push(first_word(&group[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

fn first_word(text: &str) -> String {
    text.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect()
}

/// Each file at or beneath `path`, with each top-level module that it imports.
fn all_imports(path: &Path) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| all_imports(&entry.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|ending| ending != "rs") || path.ends_with("tests.rs") {
        return Vec::new();
    }
    imports(&fs::read_to_string(path).unwrap()).into_iter().map(|name| (path.to_owned(), name)).collect()
}

#[test]
fn a_module_uses_only_those_above_it_in_the_table() {
    let mut modules = documented();
    modules.retain(|module| !module.contains('/'));
    let mut wrong_way = Vec::new();
    let mut checked = 0;
    for (index, module) in modules.iter().enumerate() {
        let imports = all_imports(&repository("src").join(module));
        checked += imports.len();
        wrong_way.extend(imports.into_iter().filter(|(_, name)| modules[index + 1..].contains(name)));
    }
    assert!(checked > 300, "{checked}");

    assert_eq!(wrong_way, []);
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase();
    words.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
}

#[test]
fn the_readme_lists_every_page_and_no_link_is_broken() {
    let readme = committed("README.md");
    let mut pages = vec![repository("README.md")];
    for entry in fs::read_dir(repository("docs")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.ends_with(".md") {
            assert!(readme.contains(&format!("](docs/{name}) |")), "the README's table lacks {name}");
            pages.push(repository("docs").join(name));
        }
    }

    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            if !fragment.is_empty() {
                let target = fs::read_to_string(target).unwrap();
                let mut headings = target.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|heading| anchor(heading) == fragment), "{}: {link}", page.display());
            }
        }
    }
}
