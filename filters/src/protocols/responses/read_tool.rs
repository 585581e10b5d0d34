//! Reads a tool's definition, in `tools` or in an item that adds some.

use super::names::TOOL_SEARCH;
use super::search;
use crate::Error;
use crate::conversation::{CallKind, Extras, Function, Schema, Tool};
use crate::json::{Json, Text};
use crate::protocols::openai;

pub(super) fn read_tool(tool: Json<'_>) -> Result<Tool<'_>, Error> {
    let label = tool.require("type")?.word();
    let equivalent = match label {
        "function" => {
            let mut extras = Extras::of(tool, &openai::FUNCTION_KEYS);
            extras.quiet_defaults(&[("defer_loading", "false")]);
            return Ok(Tool::Function(Function { extras, ..openai::read_function(tool)? }));
        }
        _ if label.starts_with("web_search") => return Ok(Tool::Search(Box::new(search::read_tool(tool, label)?))),
        "custom" => Some(vec![openai::read_custom_tool(tool)?]),
        "namespace" => Some(read_namespace(tool)?),
        "tool_search" if tool.get("execution").word() == "client" => Some(vec![Function {
            name: Text::escaped(TOOL_SEARCH),
            description: tool.optional("description", Json::text)?,
            schema: tool.optional("parameters", Schema::given)?,
            kind: CallKind::ToolSearch,
            ..Function::default()
        }]),
        _ => None,
    };
    Ok(Tool::Native { source: tool, label, equivalent })
}

fn read_namespace(namespace: Json<'_>) -> Result<Vec<Function<'_>>, Error> {
    let name = Some(namespace.require("name")?.text()?).filter(|name| name.as_str() != "functions");
    // Each of its tools gets a copy of the name.
    if name.as_ref().is_some_and(|name| name.as_str().len() > 256) {
        return Err(namespace.get("name").expected("a name of at most 256 characters"));
    }
    let mut functions = Vec::new();
    for member in namespace.require("tools")?.array()? {
        let function = match read_tool(member)? {
            Tool::Function(function) => function,
            Tool::Native { label: "custom", .. } => openai::read_custom_tool(member)?,
            _ => return Err(member.get("type").expected("function or custom")),
        };
        functions.push(Function { namespace: name.clone(), ..function });
    }
    // What the namespace says of itself is said once, on its first tool.
    if let (Some(first), Some(about)) = (functions.first_mut(), namespace.get("description").as_text().filled()) {
        let own = first.description.take().unwrap_or_default();
        let lead = [r"\n\nAbout the ", namespace.get("name").word(), " tools: "].concat();
        first.description = Some(Text::concat(&[own.as_str(), &lead, about.as_str()]));
    }
    Ok(functions)
}
