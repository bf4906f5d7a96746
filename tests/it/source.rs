//! Rules for the source itself, which the compiler cannot state.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// The modules that may do no I/O.
const PURE: [&str; 10] = ["access", "api", "engine", "finding", "format", "k8s", "kind", "sops", "text", "yaml"];

struct Module {
    path: Vec<String>,
    /// Every path that its code names, in full. Comments and tests are left out.
    names: Vec<Vec<String>>,
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn is_test_code(file: &Path) -> bool {
    let within = file.strip_prefix(xtask::root()).unwrap().with_extension("");
    within.iter().any(|step| step == "tests")
}

/// A file's own code, and the tests at its end.
fn halves(file: &Path) -> (String, String) {
    let text = fs::read_to_string(file).unwrap();
    let (code, tests) = text.split_once("#[cfg(test)]\nmod tests {").unwrap_or((&text, ""));
    (code.to_owned(), tests.to_owned())
}

fn modules() -> Vec<Module> {
    let root = xtask::root().join("src");
    let comment = Regex::new(r"(?m)^ *//.*$").unwrap();
    let named = Regex::new(r"\b((?:\w+::)+)(?:\{([^}]*)\}|(\w+))").unwrap();
    let mut modules = Vec::new();
    for file in files_in(&root).into_iter().filter(|file| !is_test_code(file)) {
        let steps = file.strip_prefix(&root).unwrap().with_extension("");
        let mut path: Vec<_> = steps.iter().map(|step| step.to_str().unwrap().to_owned()).collect();
        path.retain(|step| step != "mod");
        let mut names = Vec::new();
        for found in named.captures_iter(&comment.replace_all(&halves(&file).0, "")) {
            for last in found.get(2).or(found.get(3)).unwrap().as_str().split(',') {
                names.push(in_full(&path, &format!("{}{}", &found[1], last.trim())));
            }
        }
        modules.push(Module { path, names });
    }
    modules
}

/// A path from within `module`, as one that begins with `crate` or with another crate's name.
fn in_full(module: &[String], path: &str) -> Vec<String> {
    let mut steps: Vec<_> = path.split("::").map(str::to_owned).collect();
    let ups = steps.iter().take_while(|step| *step == "super").count();
    if ups > 0 {
        steps.splice(..ups, [&["crate".to_owned()], &module[..module.len() - ups]].concat());
    }
    steps
}

#[test]
fn the_pure_half_names_no_runtime_client_or_command_line() {
    let forbidden = Regex::new(
        r"^(tokio|clap|axum|hyper|futures|aws_config|aws_sdk|std::(fs|net|env|process|time::(Instant|System))|kube::)",
    )
    .unwrap();
    let mut seen = 0;
    for module in modules().iter().filter(|module| PURE.contains(&module.path[0].as_str())) {
        for name in &module.names {
            let text = name.join("::");
            let is_impure = match name[0].as_str() {
                "crate" => !PURE.contains(&name[1].as_str()),
                // kube's derive macro needs no client.
                _ => forbidden.is_match(&text) && text != "kube::CustomResource",
            };
            assert!(!is_impure && !text.ends_with("::now"), "{} names {text}", module.path.join("::"));
            seen += 1;
        }
    }
    assert!(seen > 1000, "only {seen} paths were found");
}

#[test]
fn no_folders_imports_form_a_circle() {
    let modules = modules();
    let exists = |path: &[String]| modules.iter().any(|module| module.path == path);
    // An import counts between the two siblings at which the paths part. A folder's own `mod.rs` has no sibling.
    let mut imports: BTreeMap<&[String], BTreeSet<&[String]>> = BTreeMap::new();
    for module in &modules {
        for name in module.names.iter().filter(|name| name[0] == "crate").map(|name| &name[1..]) {
            let shared = module.path.iter().zip(name).take_while(|(a, b)| a == b).count();
            if let (Some(from), Some(to)) = (module.path.get(..=shared), name.get(..=shared))
                && exists(to)
            {
                imports.entry(from).or_default().insert(to);
            }
        }
    }
    assert!(imports.len() > 100, "only {} modules import a sibling", imports.len());

    // Taking away whatever imports nothing that is left leaves only circles, and what leads to them.
    while let Some(leaf) = imports.keys().find(|from| imports[*from].iter().all(|to| !imports.contains_key(to))) {
        imports.remove(*leaf);
    }
    let stuck: Vec<_> = imports.keys().map(|module| module.join("::")).collect();
    assert_eq!(stuck, [""; 0]);
}

#[test]
fn every_finding_code_is_named_in_a_test() {
    let mut tests = String::new();
    for file in [files_in(&xtask::root().join("src")), files_in(&xtask::root().join("tests/it"))].concat() {
        let (code, own_tests) = halves(&file);
        tests += if is_test_code(&file) { &code } else { &own_tests };
    }
    for file in files_in(&xtask::root().join("tests/cases")) {
        let text = fs::read_to_string(file).unwrap_or_default();
        tests.extend(text.lines().filter(|line| line.starts_with("  codes:")));
    }
    let source = fs::read_to_string(xtask::root().join("src/finding/code.rs")).unwrap();
    let codes: Vec<_> = Regex::new(r#"(\w+) = "([a-z-]+)","#).unwrap().captures_iter(&source).collect();
    let is_named = |variant: &str, name: &str| {
        Regex::new(&format!(r#"Code::{variant}\b|["\[]{name}["\] ,]|, {name}[\],]"#)).unwrap().is_match(&tests)
    };
    let missing: Vec<_> = codes.iter().filter(|code| !is_named(&code[1], &code[2])).map(|code| &code[2]).collect();
    assert!(codes.len() > 70);
    assert_eq!(missing, [""; 0]);
}
