//! The page and the pictures as Chromium renders them, over its DevTools protocol.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::fs::MetadataExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use serde_json::{Value, json};

use crate::{HOSTILE, common::Sandbox};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --remote-debugging-pipe";

struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    sent: u64,
    events: Vec<Value>,
}

impl Browser {
    fn open(sandbox: &Sandbox) -> Self {
        let is_root = sandbox.path("").metadata().unwrap().uid() == 0;
        // Chromium reads the protocol from descriptor 3 and writes it to 4.
        let mut child = Command::new("sh")
            .args(["-c", "exec chromium \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1", "sh"])
            .args(FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, (sender, messages)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            output
                .split(0)
                .map_while(Result::ok)
                .try_for_each(|bytes| sender.send(serde_json::from_slice(&bytes).unwrap()))
        });
        let mut this = Self { child, messages, session: None, sent: 0, events: Vec::new() };
        let target = this.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached =
            this.call("Target.attachToTarget", json!({ "targetId": target["targetId"], "flatten": true }));
        this.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Network", "Log", "Runtime"] {
            this.call(&format!("{domain}.enable"), json!({}));
        }
        this
    }

    fn receive(&mut self) -> Value {
        self.messages.recv_timeout(Duration::from_secs(120)).expect("no answer: is chromium on the PATH?")
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut message = json!({ "id": self.sent, "method": method, "params": params });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        write!(self.child.stdin.as_mut().unwrap(), "{message}\0").expect("is chromium on the PATH?");
        loop {
            let message = self.receive();
            if message["id"] == self.sent {
                assert!(message["error"].is_null(), "{message}");
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }

    /// Loads a file, which must raise no message and fetch nothing else.
    fn visit(&mut self, sandbox: &Sandbox, file: &str) {
        let url = format!("file://{}", sandbox.path(file).display());
        self.events.clear();
        self.call("Page.navigate", json!({ "url": url }));
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            let event = self.receive();
            self.events.push(event);
        }
        assert_eq!(
            self.ask("document.querySelectorAll('script, parsererror, [href^=javascript]').length"),
            0
        );
        let named = |name: &'static str| self.events.iter().filter(move |event| event["method"] == name);
        for noise in ["Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"] {
            assert_eq!(named(noise).next(), None);
        }
        let requests =
            named("Network.requestWillBeSent").filter_map(|event| event["params"]["request"]["url"].as_str());
        assert_eq!(requests.filter(|url| !url.starts_with("data:")).collect::<Vec<_>>(), [url]);
    }

    fn ask(&mut self, expression: &str) -> Value {
        let answer =
            self.call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].clone()
    }

    fn assert_fits(&mut self, width: u32) {
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen);
        assert_eq!(
            self.ask("document.documentElement.scrollWidth - document.documentElement.clientWidth"),
            0,
            "at {width}"
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It exits when its pipe closes, which waiting does.
        let _ = self.child.wait();
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_catalogue_s_page_renders_offline_at_any_width_in_light_and_dark() {
    let sandbox = Sandbox::new().linking("results");
    sandbox.run("report results/h100 results/h200 --html r.html").exits(0);
    let mut browser = Browser::open(&sandbox);
    browser.visit(&sandbox, "r.html");
    for width in [1400, 360] {
        browser.assert_fits(width);
    }
    let is_drawn = "[...document.querySelectorAll('#experiment-pageable_memcpy figure rect.kernel')]
        .map(bar => bar.getBoundingClientRect().width > 30 && bar.textContent.includes('timed by'))";
    let bars = browser.ask(is_drawn);
    assert!(
        bars.as_array().is_some_and(|bars| bars.len() >= 8 && bars.iter().all(|bar| bar == true)),
        "{bars}"
    );
    assert_eq!(
        browser.ask("['.marker', '.blocks', '.copy'].every(x => document.querySelector('figure ' + x))"),
        true
    );
    assert_eq!(
        browser.ask("[...document.querySelectorAll('nav a')].every(a => document.querySelector(a.hash))"),
        true
    );
    for (scheme, sign) in [("light", 1.0), ("dark", -1.0)] {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        browser.call("Emulation.setEmulatedMedia", features);
        let lighter_by = "(style => style.backgroundColor.match(/\\d+/) - style.color.match(/\\d+/))(getComputedStyle(document.body))";
        assert!(sign * browser.ask(lighter_by).as_f64().unwrap() > 180.0, "{scheme}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn hostile_names_stay_text_in_html_svg_and_xml() {
    let sandbox = Sandbox::new();
    sandbox.hostile("a");
    sandbox.run("report a a --html r.html").exits(0);
    sandbox.run("report a --svg pictures").exits(0);
    sandbox.run("compare a a --junit j.xml").exits(0);
    let mut browser = Browser::open(&sandbox);
    browser.visit(&sandbox, "r.html");
    browser.assert_fits(360);
    assert_eq!(browser.ask("document.querySelector('section h2').textContent"), HOSTILE);
    let junit = format!("new DOMParser().parseFromString({}, 'text/xml')", json!(sandbox.read("j.xml")));
    assert_eq!(browser.ask(&format!("{junit}.querySelector('parsererror')")), Value::Null);
    let case = format!("{junit}.querySelector('testsuite[name*=against] testcase')");
    assert_eq!(browser.ask(&format!("{case}.getAttribute('classname')")), HOSTILE);
    let picture = sandbox.path("pictures").read_dir().unwrap().next().unwrap().unwrap().file_name();
    browser.visit(&sandbox, &format!("pictures/{}", picture.display()));
    assert_eq!(browser.ask("document.querySelector('title').textContent"), HOSTILE);
}
