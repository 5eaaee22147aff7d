//! The files that are made from the code. `TERRET_REWRITE=1 cargo test -p terret --test repository` rewrites them.

use std::fmt::Write;

use serde_json::Value;
use terret::Options;
use terret::core::kernel::{Bundle, Descriptor, Host, Service};
use terret::core::log::Event;
use terret::core::tool::DynTool;
use terret_testkit::World;

use crate::root;

#[track_caller]
fn is_fresh(path: &str, expected: &str) {
    if std::env::var_os("TERRET_REWRITE").is_some() {
        std::fs::write(root().join(path), expected).unwrap();
    }
    let fresh = std::fs::read_to_string(root().join(path)).is_ok_and(|found| found == expected);
    assert!(fresh, "{path} is stale; run `TERRET_REWRITE=1 cargo test -p terret --test repository`");
}

#[test]
fn the_schemas_are_fresh() {
    for file in ["profile", "patch"] {
        let output = World::new(env!("CARGO_BIN_EXE_trt")).run(&["schema", file]);
        let schema: Value = serde_json::from_slice(&output.stdout).unwrap();
        for reference in schema.to_string().split("\"$ref\":\"#").skip(1).filter_map(|rest| rest.split('"').next()) {
            assert!(schema.pointer(reference).is_some(), "{reference} leads nowhere");
        }
        is_fresh(&format!("config/schema/{file}.schema.json"), &format!("{schema:#}\n"));
    }
}

#[tokio::test]
async fn the_reference_is_fresh() {
    let head =
        "# Reference\n\nEvery row, tool and event. This page is generated from the code: change the doc comments.";
    is_fresh("docs/reference.md", &format!("{head}\n{}{}{}", rows(), tools().await, events()));
}

fn rows() -> String {
    let bundles = Bundle::linked().into_iter().map(|bundle| serde_yaml::from_str(bundle.yaml).unwrap());
    let rows = |bundle: serde_yaml::Value| bundle["rows"].as_sequence().unwrap().clone();
    let bundled: Vec<_> = bundles.flat_map(rows).collect();
    let services = |services: &[Service]| services.iter().map(|service| format!("`{service}`")).collect();

    let mut page = String::from("\n## Rows\n");
    for plugin in Descriptor::linked().into_iter().filter(|plugin| plugin.package != "terret-core") {
        let ids = bundled.iter().filter(|row| row["plugin"] == plugin.name).filter_map(|row| row["id"].as_str());
        let facts: [(_, Vec<_>); 4] = [
            ("Crate", vec![format!("`{}`", plugin.package)]),
            ("Row", ids.map(|id| format!("`{id}`")).collect()),
            ("Provides", services(plugin.provides)),
            ("Needs", services(plugin.needs)),
        ];
        let facts = facts.iter().filter(|(_, names)| !names.is_empty());
        let facts: Vec<_> = facts.map(|(label, names)| format!("{label}: {}.", names.join(", "))).collect();
        let schema = plugin.schema().to_value();
        assert!(schema["description"].is_string(), "{} has no doc comment", plugin.name);
        page += &section(plugin.name, &about(&schema), &facts.join(" "), &fields(&schema, &schema, ""));
    }
    page
}

async fn tools() -> String {
    let world = World::new(env!("CARGO_BIN_EXE_trt"));
    let fortune = "rows: [{id: fortune, plugin: 'Terret::Fortune::Tool', after: mcp}]";
    let options = Options::profile("default").host(Host::new(world.project.clone(), &world.env)).patch(fortune);
    let runtime = terret::boot(options).await.unwrap();
    let mut page = String::from("\n## Tools\n");
    for tool in runtime.ctx().all::<dyn DynTool>().iter() {
        let (spec, traits) = (tool.spec(), tool.traits());
        let facts = format!("{}; approval: {:?}; {:?}.", traits.mutating, traits.approval, traits.concurrency);
        let arguments = fields(&spec.parameters, &spec.parameters, "");
        page += &section(&spec.name, &spec.description, &format!("Mutating: {}", facts.to_lowercase()), &arguments);
    }
    runtime.shutdown().await;
    page
}

fn events() -> String {
    let mut page = String::from(
        "\n## Events\n\nEach record of a log has `seq` (its position, from 1), `at` (milliseconds since 1970), `type`, \
         and that type's fields.\n\n| Type | Meaning | Fields |\n|---|---|---|\n",
    );
    let schema = schemars::schema_for!(Event).to_value();
    for event in schema["oneOf"].as_array().unwrap() {
        let fields = properties(event, &schema).into_iter().filter(|(name, ..)| *name != "type");
        let fields: Vec<_> = fields.map(|(name, field, _)| format!("`{name}` ({})", kind(field, &schema))).collect();
        let name = event["properties"]["type"]["const"].as_str().unwrap();
        writeln!(page, "| `{name}` | {} | {} |", about(event), fields.join(", ")).unwrap();
    }
    page
}

fn section(name: &str, about: &str, facts: &str, fields: &str) -> String {
    let head = if fields.is_empty() { "" } else { "\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n" };
    format!("\n### `{name}`\n\n{about}\n\n{facts}\n{head}{fields}")
}

/// A table row for each key, and for the keys under it.
fn fields(schema: &Value, root: &Value, prefix: &str) -> String {
    let mut table = String::new();
    for (name, field, required) in properties(schema, root) {
        let default = match &field["default"] {
            _ if required => "required".into(),
            Value::Null => String::new(),
            default => format!("`{default}`"),
        };
        writeln!(table, "| `{prefix}{name}` | {} | {default} | {} |", kind(field, root), about(field)).unwrap();
        let field = resolved(field, root);
        for (inner, step) in [(field, "."), (&field["items"], "[]."), (&field["additionalProperties"], ".NAME.")] {
            table += &fields(inner, root, &format!("{prefix}{name}{step}"));
        }
    }
    table
}

/// Each key of an object, with its schema and whether it is required.
fn properties<'a>(schema: &'a Value, root: &'a Value) -> Vec<(&'a str, &'a Value, bool)> {
    let mut found = Vec::new();
    let referred = Some(resolved(schema, root)).filter(|referred| *referred != schema);
    for part in [schema].into_iter().chain(referred) {
        let required = |name: &str| part["required"].as_array().is_some_and(|names| names.contains(&name.into()));
        let own = part["properties"].as_object().into_iter().flatten();
        found.extend(own.map(|(name, field)| (name.as_str(), field, required(name))));
    }
    found
}

/// The schema behind a reference, or behind a choice between one thing and null.
fn resolved<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    match (schema["$ref"].as_str(), alternatives(schema).as_slice()) {
        (Some(reference), _) => resolved(root.pointer(reference.trim_start_matches('#')).unwrap(), root),
        (None, [only]) => resolved(only, root),
        _ => schema,
    }
}

fn alternatives(schema: &Value) -> Vec<&Value> {
    let listed = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    listed.filter(|option| option["type"] != "null").collect()
}

fn kind(schema: &Value, root: &Value) -> String {
    let schema = resolved(schema, root);
    let values = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
    let mut kinds: Vec<_> = values.filter_map(Value::as_str).map(|value| format!("`{value}`")).collect();
    kinds.extend(alternatives(schema).into_iter().map(|option| kind(option, root)));
    kinds.dedup();
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        _ if !kinds.is_empty() => kinds.join(" or "),
        Some("array") => format!("list of {}", kind(&schema["items"], root)),
        Some("object") => "map".into(),
        plain => plain.unwrap_or("any").into(),
    }
}

/// The doc comment on one line, without links to the API's docs.
fn about(schema: &Value) -> String {
    let text = schema["description"].as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
    let mut parts = text.split("`](");
    let first = parts.next().unwrap_or_default().to_owned();
    let unlinked = parts.filter_map(|part| part.split_once(')')).fold(first, |text, (_, rest)| text + "`" + rest);
    unlinked.replace("[`", "`").replace("`]", "`").replace('|', "\\|")
}
