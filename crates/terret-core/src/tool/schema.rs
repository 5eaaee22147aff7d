use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use crate::log::ToolSpec;

/// Describes a tool from its arguments' type, in the plain subset of JSON Schema that every provider takes.
pub(super) fn spec_of<Args: JsonSchema>(name: &str) -> ToolSpec {
    let settings = SchemaSettings::draft07()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None))
        .with_transform(RecursiveTransform(simplify));
    let mut schema = settings.into_generator().into_root_schema_for::<Args>();
    let fields = schema.ensure_object();
    let description = fields.shift_remove("description").and_then(|text| text.as_str().map(str::to_owned));
    fields.entry("properties").or_insert_with(|| json!({}));
    ToolSpec { name: name.to_owned(), description: description.unwrap_or_default(), parameters: schema.to_value() }
}

fn simplify(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    // An optional argument is left out, never null.
    for key in ["type", "enum", "anyOf"] {
        let Some(Value::Array(options)) = fields.get_mut(key) else { continue };
        options.retain(|option| !(option.is_null() || option == "null" && key == "type" || option["type"] == "null"));
        match (key, options.as_slice()) {
            ("type", [only]) => fields[key] = only.clone(),
            ("anyOf", [Value::Object(only)]) => {
                let only = only.clone();
                fields.shift_remove(key);
                for (key, value) in only {
                    fields.entry(key).or_insert(value);
                }
            }
            _ => {}
        }
    }
    fields.retain(|key, value| match key.as_str() {
        "title" | "format" => false,
        "default" => !value.is_null() && *value != false,
        "minimum" => *value != 0,
        _ => true,
    });
    if let Some(Value::String(text)) = fields.get_mut("description") {
        *text = text.split("\n\n").map(|paragraph| paragraph.replace('\n', " ")).collect::<Vec<_>>().join("\n");
    }
}
