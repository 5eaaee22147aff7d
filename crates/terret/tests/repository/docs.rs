//! What the docs show, works.

use serde_yaml::Value as Yaml;
use terret_testkit::World;

use crate::{files_in, read, root};

fn blocks(page: &str, language: &str) -> Vec<String> {
    let fenced = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.filter(|(label, _)| *label == language).map(|(_, block)| block.to_owned()).collect()
}

/// What `trt` says against a block, when it is put where its keys say that it belongs.
fn objection(block: &str) -> Option<String> {
    let mut world = World::new(env!("CARGO_BIN_EXE_trt"));
    for variable in block.split("!env ").skip(1) {
        let name = variable.chars().take_while(|letter| letter.is_alphanumeric() || *letter == '_').collect();
        world.env.insert(name, "a-value-for-the-example".into());
    }
    let home = world.home.join(".terret");
    let yaml: Yaml = serde_yaml::from_str(block).unwrap();
    let has = |key| yaml.get(key).is_some();
    let mut profile = "default";
    if has("bundles") || has("plugins") {
        world.write(home.join("profiles/page/profile.yml"), block);
        profile = "page";
    } else if has("name") {
        let shipped = terret::core::kernel::Bundle::linked().iter().any(|bundle| block.ends_with(bundle.yaml));
        return (!shipped).then(|| "it is not the file of a linked bundle".into());
    } else if yaml.is_sequence() {
        world.write(home.join("patch.yml"), format!("rows:\n{block}"));
    } else {
        world.write(home.join("patch.yml"), block);
    }
    let output = world.run(&["dump-config", "--profile", profile]);
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into())
}

#[test]
#[cfg_attr(not(all(feature = "fortune", feature = "postgres")), ignore = "the docs use the default features")]
fn every_yaml_block_loads() {
    let (mut tried, mut objections) = (0, String::new());
    for page in files_in("docs").into_iter().chain(files_in(".")) {
        if page.extension().is_some_and(|extension| extension == "md") {
            for block in blocks(&read(&page), "yaml") {
                tried += 1;
                objections.extend(objection(&block).map(|why| format!("{}:\n{block}{why}\n", page.display())));
            }
        }
    }
    assert!(tried > 0 && objections.is_empty(), "{objections}");
}

#[test]
fn the_cookbook_shows_terret_fortune_as_it_is() {
    let (page, fortune) = (read("docs/cookbook.md"), root().join("crates/terret-fortune"));
    let source = read(fortune.join("src/lib.rs"));
    let code: String = source.split_inclusive('\n').skip_while(|line| line.starts_with("//!")).skip(1).collect();
    assert_eq!(blocks(&page, "rust")[0], code);
    assert!(blocks(&page, "yaml")[0].ends_with(&read(fortune.join("config/bundle.yml"))));
}
