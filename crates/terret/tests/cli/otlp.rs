//! Spans reach a collector.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;
use terret_testkit::{Reply, wait_for};

use crate::{exits, world};

#[test]
fn a_turn_its_requests_and_its_calls_are_exported_before_exit() {
    let (mut world, collector) = (world(), TcpListener::bind("127.0.0.1:0").unwrap());
    world.env.insert("OTEL_EXPORTER_OTLP_ENDPOINT".into(), format!("http://{}", collector.local_addr().unwrap()));
    let received = Arc::new(Mutex::new(Vec::new()));
    let receiving = received.clone();
    std::thread::spawn(move || {
        for mut stream in collector.incoming().flatten() {
            stream.read_exact(&mut [0; b"POST ".len()]).unwrap();
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
            stream.read_to_end(&mut receiving.lock().unwrap()).unwrap();
        }
    });

    world.model.say(Reply::call("Glob", json!({ "pattern": "*" })));
    exits(0, &world, &["run", "go"]);
    for expected in ["/v1/traces", "turn", "model_request", "tool_call", "Glob"] {
        wait_for(expected, || String::from_utf8_lossy(&received.lock().unwrap()).contains(expected));
    }
}
