//! The shape of the workspace: which crate may use which, no import circles, and a comment at the
//! top of every module.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// In these crates, sibling modules do not import each other in a circle.
const WITHOUT_CIRCLES: &[&str] = &[
    "config",
    "control",
    "gateway",
    "judge",
    "listener",
    "protocol",
    "reconcile",
    "registry",
    "reports",
    "shadow",
    "store",
    "tap",
];

/// The crates that do no I/O. Each may use those before it, and most other crates may use them all.
const PURE: &[&str] = &["pricing", "holdout", "economics"];

/// Which other crates of the workspace each one may depend on.
const MAY_USE: &[(&str, &[&[&str]])] = &[
    ("pricing", &[]),
    ("holdout", &[&["pricing"]]),
    ("economics", &[&["pricing", "holdout"]]),
    ("protocol", &[&["pricing"]]),
    ("config", &[PURE, &["protocol"]]),
    ("allocator", &[]),
    ("store", &[]),
    ("ledger", &[PURE, &["store"]]),
    ("listener", &[&["config", "protocol"]]),
    ("tap", &[&["config", "ledger", "protocol"]]),
    ("gateway", &[PURE, &["config", "ledger", "protocol", "listener", "tap"]]),
    ("judge", &[PURE, &["config", "ledger", "protocol", "tap"]]),
    ("shadow", &[PURE, &["config", "ledger", "protocol", "tap", "judge"]]),
    ("registry", &[PURE, &["config", "ledger"]]),
    ("reports", &[PURE, &["config", "ledger", "registry"]]),
    ("control", &[PURE, &["config", "ledger", "registry", "reports"]]),
    ("import", &[PURE, &["ledger", "protocol"]]),
    ("reconcile", &[PURE, &["ledger", "import"]]),
    (
        "admin",
        &[
            PURE,
            &["config", "ledger", "control", "registry", "reports", "import", "listener", "shadow"],
            &["reconcile"],
        ],
    ),
    ("loadtest", &[]),
];

/// The names that lead from a crate's root to a module or an item.
type ModulePath = Vec<String>;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn manifest(folder: &str) -> toml::Table {
    fs::read_to_string(root().join(folder).join("Cargo.toml")).unwrap().parse().unwrap()
}

fn members() -> Vec<String> {
    manifest(".")["workspace"]["members"].clone().try_into().unwrap()
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// Expands the path that `tokens` begin with, so that `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn expand(tokens: &[TokenTree]) -> Vec<ModulePath> {
    let is =
        |token: &TokenTree, mark| matches!(token, TokenTree::Punct(it) if it.as_char() == mark);
    match tokens {
        [TokenTree::Ident(name), first, second, rest @ ..] if is(first, ':') && is(second, ':') => {
            expand(rest).into_iter().map(|tail| [vec![name.to_string()], tail].concat()).collect()
        }
        [TokenTree::Ident(name), ..] => vec![vec![name.to_string()]],
        [TokenTree::Group(list), ..] if list.delimiter() == Delimiter::Brace => {
            let items: Vec<_> = list.stream().into_iter().collect();
            items.split(|token| is(token, ',')).flat_map(expand).collect()
        }
        _ => vec![vec![]],
    }
}

/// Collects each path that begins with one of `starts`, as seen from the crate's root.
fn paths_in(code: TokenStream, module: &[String], starts: &[String], found: &mut Vec<ModulePath>) {
    let tokens: Vec<_> = code.into_iter().collect();
    for (at, token) in tokens.iter().enumerate() {
        match (&tokens[..at], token) {
            ([.., TokenTree::Ident(word), name], TokenTree::Group(body)) if word == "mod" => {
                paths_in(body.stream(), &[module, &[name.to_string()]].concat(), starts, found);
            }
            (_, TokenTree::Group(group)) => paths_in(group.stream(), module, starts, found),
            ([.., TokenTree::Punct(first), TokenTree::Punct(second)], _)
                if first.as_char() == ':' && second.as_char() == ':' => {}
            (_, TokenTree::Ident(name)) if starts.contains(&name.to_string()) => {
                found.extend(expand(&tokens[at..]).into_iter().map(|path| absolute(module, path)));
            }
            _ => {}
        }
    }
}

fn absolute(module: &[String], path: ModulePath) -> ModulePath {
    path.into_iter().fold(module.to_vec(), |mut whole, name| {
        match name.as_str() {
            "crate" => whole.clear(),
            "super" => _ = whole.pop(),
            "self" => {}
            _ => whole.push(name),
        }
        whole
    })
}

/// Which siblings each module imports. What a child imports counts for its parents too, and a name
/// that a module re-exports counts for the child that defines it.
fn imports(sources: &BTreeMap<ModulePath, String>) -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
    let named_in = |(module, code): (&ModulePath, &String)| {
        let children = sources.keys().filter_map(|it| it.strip_prefix(&module[..])?.first());
        let starts: Vec<_> = ["crate", "super", "self"]
            .map(String::from)
            .into_iter()
            .chain(children.cloned())
            .collect();
        let mut found = Vec::new();
        paths_in(code.parse().unwrap(), module, &starts, &mut found);
        (module.clone(), found)
    };
    let named: BTreeMap<_, _> = sources.iter().map(named_in).collect();
    let defining_module = |path: &ModulePath| {
        let length =
            (0..=path.len()).rfind(|length| sources.contains_key(&path[..*length])).unwrap();
        let (module, item) = (&path[..length], path.get(length));
        let is_from_a_child = |it: &&ModulePath| {
            it.last() == item
                && it.starts_with(module)
                && it.len() > length + 1
                && sources.contains_key(&it[..=length])
        };
        named[module].iter().find(is_from_a_child).map_or(module, |it| &it[..=length]).to_vec()
    };
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (from, paths) in &named {
        for to in paths.iter().map(defining_module) {
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            if let (Some(from), Some(to)) = (from.get(..=shared), to.get(..=shared)) {
                imports.entry(from.to_vec()).or_default().insert(to.to_vec());
            }
        }
    }
    imports
}

/// Returns one circle as `a -> b -> a`, if there is any.
fn find_circle(sources: &BTreeMap<ModulePath, String>) -> Option<String> {
    let mut imports = imports(sources);
    // A module that imports none of those that remain cannot be on a circle.
    while let Some(leaf) =
        imports.iter().find(|(_, to)| !to.iter().any(|it| imports.contains_key(it)))
    {
        imports.remove(&leaf.0.clone());
    }
    let mut walk = vec![imports.keys().next()?];
    loop {
        let next = imports[*walk.last()?].iter().find(|it| imports.contains_key(*it))?;
        let start = walk.iter().position(|it| *it == next);
        walk.push(next);
        if let Some(start) = start {
            return Some(
                walk[start..].iter().map(|it| it.join("::")).collect::<Vec<_>>().join(" -> "),
            );
        }
    }
}

/// `file` is relative to the crate's `src`, and has no extension.
fn module_of(file: &str) -> ModulePath {
    file.split(['/', '\\'])
        .filter(|name| !matches!(*name, "lib" | "mod"))
        .map(String::from)
        .collect()
}

#[test]
fn sibling_modules_do_not_import_each_other_in_a_circle() {
    for name in WITHOUT_CIRCLES {
        let src = root().join(name).join("src");
        let source = |file: PathBuf| {
            let relative = file.strip_prefix(&src).unwrap().with_extension("");
            (module_of(relative.to_str().unwrap()), fs::read_to_string(&file).unwrap())
        };
        let sources = rust_files(&src).into_iter().map(source).collect();
        assert_eq!(find_circle(&sources), None, "in `{name}`");
        let is_a_layer = |module: &ModulePath| module.len() == 2 && module[0] == "layers";
        let by_layers: Vec<_> =
            imports(&sources).into_iter().filter(|it| is_a_layer(&it.0)).collect();
        assert_eq!(by_layers, [], "the layers of `{name}` must not import each other");
    }
}

#[test]
fn a_circle_is_found_however_it_is_spelled() {
    for (in_child, is_a_circle) in [
        ("use crate::{a::A, Other};", true),
        ("use crate::A;", true),
        ("fn f() { super::super::a::f() }", true),
        ("mod tests { use super::super::super::a; }", true),
        ("use super::B; // crate::a", false),
        (r#"const S: &str = "crate::a";"#, false),
    ] {
        let files = [
            ("lib", "pub use a::A;"),
            ("a", "use crate::b::B;"),
            ("b", "use self::c::C;"),
            ("b/c", in_child),
        ];
        let sources = files.map(|(file, code)| (module_of(file), code.to_owned())).into();
        assert_eq!(
            find_circle(&sources).as_deref(),
            is_a_circle.then_some("a -> b -> a"),
            "{in_child}"
        );
    }
}

#[test]
fn each_crate_depends_only_on_those_that_it_may_use() {
    for member in members() {
        let row = MAY_USE.iter().find(|(name, _)| *name == member);
        let allowed =
            row.unwrap_or_else(|| panic!("give `{member}` a row in `MAY_USE`")).1.concat();
        let manifest = manifest(&member);
        let dependencies = manifest["dependencies"].as_table().unwrap().keys();
        for used in dependencies.filter_map(|name| name.strip_prefix("holdgate-")) {
            assert!(allowed.contains(&used), "`{member}` must not depend on `{used}`");
        }
    }
}

#[test]
fn every_module_opens_by_saying_what_it_is_for() {
    let folders = members().into_iter().chain([".".into()]).map(|it| root().join(it).join("src"));
    let mut silent: Vec<_> = folders.flat_map(|folder| rust_files(&folder)).collect();
    silent.retain(|file| !fs::read_to_string(file).unwrap().starts_with("//! "));
    assert!(silent.is_empty(), "these have no opening `//!` comment: {silent:#?}");
}
