//! The exported page, in a real browser.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::*;

/// Frames the page, and reports what the browser made of it.
const INSPECTOR: &str = r#"<meta charset="utf-8"><iframe src="page.html" width="380"></iframe><script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  all("details").forEach(details => details.open = true);
  document.body.textContent = JSON.stringify({
    tags: [...new Set(all("*").map(element => element.localName))].sort().join(" "),
    title: page.title,
    text: page.body.innerText,
    added: all("ins").map(line => getComputedStyle(line).backgroundColor != "rgba(0, 0, 0, 0)"),
    bars: all(".bar").filter(bar => bar.offsetWidth > 0).length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  }).replace(/[<>&]/g, mark => "\\u00" + mark.charCodeAt(0).toString(16));
};
</script>"#;

#[test]
#[ignore = "needs Chromium: see .ci/setup/browser"]
fn all_text_in_the_page_stays_text() {
    let world = hostile_world();
    sessions(&world, &["export", "hostile", "-o", "page.html"]);
    let mut browser = Command::new(std::env::var("TERRET_TEST_BROWSER").unwrap());
    browser.args(["--headless", "--disable-gpu", "--no-first-run", "--allow-file-access-from-files", "--dump-dom"]);
    browser.args(["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]);
    browser.arg("--host-resolver-rules=MAP * ~NOTFOUND").arg(format!("--user-data-dir={}", world.outside.display()));
    browser.args((world.home.metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    let output = browser.arg(world.write("inspector.html", INSPECTOR)).env("HOME", &world.home).output().unwrap();

    let dom = String::from_utf8(output.stdout).unwrap();
    let report: Value =
        serde_json::from_str(dom.split(['<', '>']).find(|text| text.starts_with('{')).unwrap()).unwrap();
    let own_tags = "article aside body code dd del details div dl dt figcaption figure h1 h2 head header html ins main \
                    meta p pre section small span style summary title";
    assert_eq!(report["tags"], own_tags);
    assert!(report["title"].as_str().unwrap().ends_with("</title><script>alert(1)</script>"));
    let text = report["text"].as_str().unwrap();
    assert_eq!(text.matches(r#"</pre></title><script>document.title="ran"</script><img src=x"#).count(), 3);
    for shown in ["-<h1>Helo</h1>", "/project/<u>greet.html:3", "2.4 s", "$0.0250", "undone"] {
        assert!(text.contains(shown), "{shown} is not in {text}");
    }
    assert_eq!((&report["added"], &report["bars"], &report["overflows"]), (&json!([true]), &json!(6), &json!(false)));
}
