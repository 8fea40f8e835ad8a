//! No module imports from one that stands after it in its crate's `lib.rs`.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use regex::Regex;

/// The code of a module and its children, without comments and unit tests.
fn code_of(module: &Path) -> String {
    let file = fs::read_to_string(module.with_extension("rs")).unwrap_or_default();
    let product = file.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let own = product.lines().filter(|line| !line.trim_start().starts_with("//")).map(String::from);
    let children = fs::read_dir(module).into_iter().flatten().map(|entry| entry.unwrap().path());
    own.chain(children.filter(|child| !child.ends_with("tests.rs")).map(|child| code_of(&child))).collect()
}

/// What `pattern` captures in `text`.
fn captured<'a, const N: usize>(pattern: &str, text: &'a str) -> Vec<[&'a str; N]> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.extract().1).collect()
}

#[test]
fn imports_run_downward() {
    for name in ["core", "storage", "channel"] {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../crates/{name}/src"));
        let root = fs::read_to_string(source.join("lib.rs")).unwrap();
        let modules: Vec<_> = captured(r"(?m)^(?:pub )?mod (\w+);", &root).into_iter().map(|[name]| name).collect();
        let mut floors: HashMap<_, _> = modules.iter().copied().zip(0..).collect();
        for [module, exported] in captured(r"pub use self::(\w+)::([^;]+);", &root) {
            let floor = floors[module];
            floors.extend(captured(r"(\w+)", exported).into_iter().map(|[name]| (name, floor)));
        }
        let mut imports = 0;
        for module in &modules {
            let code = code_of(&source.join(module));
            for [path] in captured(r"\bcrate::(\{[^}]*\}|\w+)", &code) {
                for [used] in captured(r"(\w+)", path) {
                    assert!(floors.get(used) <= floors.get(module), "in {name}, {module} imports {used} from above");
                    imports += 1;
                }
            }
        }
        assert!(imports >= modules.len() - 1, "only {imports} imports were found in {name}");
    }
}
