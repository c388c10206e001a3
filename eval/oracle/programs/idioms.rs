//! Ways in which Rust reaches code: trait objects, closures, unwinding, threads and futures.
use std::collections::HashMap;
use std::future::Future;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::{mpsc, Arc, Mutex};
use std::task::{Context, Wake};
use std::{env, fs, panic, thread, time};

trait Job {
    fn run(&self) -> bool;
}

struct Folder;
struct Link(&'static str);
struct Guard;
struct Idle;

impl Job for Folder {
    fn run(&self) -> bool {
        fs::create_dir("/nonexistent/a").is_ok()
    }
}

impl Job for Link {
    fn run(&self) -> bool {
        fs::hard_link(self.0, self.0).is_ok()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = fs::remove_dir("/nonexistent/a");
    }
}

impl Wake for Idle {
    fn wake(self: Arc<Self>) {}
}

thread_local!(static PER_THREAD: Guard = Guard);

#[inline(never)]
fn job_of(kind: usize) -> &'static dyn Job {
    match kind {
        0 => &Folder,
        1 => &Link("/nonexistent/b"),
        2 => &Link("/nonexistent/c"),
        _ => &Link("/nonexistent/d"),
    }
}

#[no_mangle]
pub extern "C" fn idioms() -> i32 {
    let results = Arc::new(Mutex::new(HashMap::new()));
    let (sender, receiver) = mpsc::channel::<Box<dyn FnOnce() -> bool + Send>>();
    let shared = Arc::clone(&results);
    let worker = thread::spawn(move || {
        PER_THREAD.with(|_| ());
        for (number, job) in receiver.iter().enumerate() {
            shared.lock().unwrap().insert(number, job());
        }
    });
    for kind in 0..env::args().count() + 3 {
        sender.send(Box::new(move || job_of(kind).run())).unwrap();
    }
    thread::sleep(time::Duration::from_millis(2));
    drop(sender);
    worker.join().unwrap();

    let (mut near, mut far) = UnixStream::pair().unwrap();
    let mut exchange: Pin<Box<dyn Future<Output = usize>>> = Box::pin(async move {
        write!(near, "{:?} {:e}", results.lock().unwrap(), 1.5).unwrap();
        far.read(&mut [0; 99]).unwrap() + fs::read_dir(".").unwrap().count()
    });
    let waker = Arc::new(Idle).into();
    println!("{:?}", exchange.as_mut().poll(&mut Context::from_waker(&waker)));

    let caught = panic::catch_unwind(|| {
        let _guard = Guard;
        panic!("on purpose");
    });
    caught.is_ok().into()
}

#[allow(dead_code)]
fn main() {
    std::process::exit(idioms());
}
