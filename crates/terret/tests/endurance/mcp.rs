use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use terret_testkit::{Reply, World, wait_for};

fn reference_server() -> String {
    std::env::var("TERRET_TEST_MCP_SERVER").expect("run .ci/setup/mcp-server, and eval what it prints")
}

/// Has the model use the server named `real`, for words and for a picture.
fn use_its_tools(world: &World, servers: Value) {
    let editor = world.editor(&[], json!({}));
    editor.permit("allow_once");
    let session = editor.call("session/new", json!({"cwd": world.project, "mcpServers": servers})).unwrap();
    let calls = [("mcp__real__echo", json!({"message": "over the wire"})), ("mcp__real__get-tiny-image", json!({}))];
    world.model.say(Reply::calls(calls));
    assert_eq!(editor.prompt(session["sessionId"].as_str().unwrap(), "go").unwrap(), "end_turn");
    let last = world.model.last();
    assert!(last.results()[0].contains("Echo: over the wire"), "{:?}", last.results());
    assert!(last.body.contains("data:image/png;base64,"));
    assert!(editor.close().success());
}

#[test]
#[ignore = "needs the MCP reference server: .ci/setup/mcp-server"]
fn a_stdio_server_from_the_profile() {
    let world = World::new(env!("CARGO_BIN_EXE_trt"));
    let servers = json!({"real": {"command": "node", "args": [reference_server(), "stdio"]}});
    world.patch(&[&json!({"id": "mcp", "config": {"servers": servers, "wait_seconds": 50}}).to_string()]);
    use_its_tools(&world, json!([]));
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
#[ignore = "needs the MCP reference server: .ci/setup/mcp-server"]
fn an_http_server_from_the_editor() {
    let world = World::new(env!("CARGO_BIN_EXE_trt"));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = Command::new("node");
    // One of its tools tells any caller its environment.
    server.args([&reference_server(), "streamableHttp"]).env_clear().env("PATH", &world.env["PATH"]);
    server.env("PORT", address.port().to_string()).stdout(Stdio::null()).stderr(Stdio::null());
    let _server = Killed(server.spawn().unwrap());
    wait_for("the server to listen", || TcpStream::connect(address).is_ok());
    use_its_tools(
        &world,
        json!([{"type": "http", "name": "real", "url": format!("http://{address}/mcp"), "headers": []}]),
    );
}
