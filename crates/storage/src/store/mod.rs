//! Object stores and web servers, on the `object_store` crate.
//!
//! A job's [`Stores`] hold its clients, which [`options`] set up, and the [`network`] that runs their requests. An
//! [`object`] is fetched in ranges, which stay in a [`cache`] within the budget. Its [`reader`] is a `ByteSource` like
//! any other, and hides the round trips by asking ahead: for the ranges that a scan has [planned](prefetch), for what
//! follows a run of reads, and for the ends of a dataset's next files. An output is staged on disk until its [`upload`].

mod cache;
mod failure;
mod network;
mod object;
mod options;
mod prefetch;
mod reader;
mod upload;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use cursorx_core::internal::InputFile;
use cursorx_core::{Context, Error, IoOperation, Result};
use futures_util::{StreamExt, TryStreamExt};
use object_store::ObjectStore;
use object_store::path::Path as Key;
use parking_lot::Mutex;
use reqwest::Url;

use self::cache::Recent;
use self::failure::Failure;
use self::network::Network;
pub(crate) use self::object::Object;
pub use self::options::StoreOptions;
use self::reader::Reader;
pub(crate) use self::upload::Upload;
use crate::url::{is_web, split_bucket};

/// So many entries of a listing are handed over at a time, which is a page of S3's.
const PAGE: usize = 1000;

/// Sets up a job's object stores.
pub trait Buckets {
    /// Reaches `bucket`, such as `s3://sales`, as `options` say. Any other bucket is set up by the environment.
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # use cursorx_storage::*;
    /// let job = Context::builder().build()?;
    /// job.add_bucket("s3://sales", StoreOptions::new().endpoint("http://127.0.0.1:8333").keys("id", "secret"))?;
    /// let orders = job.file("s3://sales/orders/");
    /// # Ok::<(), Error>(())
    /// ```
    fn add_bucket(&self, bucket: &str, options: StoreOptions) -> Result<()>;
}

impl Buckets for Context {
    fn add_bucket(&self, bucket: &str, options: StoreOptions) -> Result<()> {
        let (bucket, "") = split_bucket(Path::new(bucket))? else {
            return Err(Error::usage("a bucket is named without a path, as in s3://sales"));
        };
        let client = options.bucket_client(bucket)?;
        Stores::of(self).buckets.lock().insert(bucket.into(), client);
        Ok(())
    }
}

/// What one job knows of stores.
#[derive(Default)]
struct Stores {
    buckets: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
    /// The URLs that were given, by the names that messages show.
    web: Mutex<HashMap<PathBuf, Url>>,
    /// Those that a listing holds, so that opening one takes no request.
    objects: Mutex<HashMap<PathBuf, Weak<Object>>>,
    network: Mutex<Option<Arc<Network>>>,
    recent: OnceLock<Arc<Recent>>,
}

/// Where an object is, or would be.
#[derive(Clone)]
struct Address {
    client: Arc<dyn ObjectStore>,
    key: Key,
    network: Arc<Network>,
}

impl Stores {
    fn of(context: &Context) -> Arc<Self> {
        context.extension()
    }

    fn address(&self, path: &Path) -> Result<Address> {
        let (client, key) = if is_web(path) {
            let url = self.web.lock().get(path).cloned();
            (options::web_client(url.ok_or_else(|| Error::bad_file(path, "it is no valid URL"))?)?, Key::default())
        } else {
            let (bucket, key) = split_bucket(path)?;
            (self.bucket(bucket)?, Key::parse(key).map_err(|error| Error::bad_file(path, error))?)
        };
        let network = &mut *self.network.lock();
        let network = match network {
            Some(network) => network,
            None => network.insert(Network::start().map_err(Error::external)?.into()),
        };
        Ok(Address { client, key, network: network.clone() })
    }

    fn bucket(&self, bucket: &str) -> Result<Arc<dyn ObjectStore>> {
        let mut buckets = self.buckets.lock();
        if !buckets.contains_key(bucket) {
            buckets.insert(bucket.into(), StoreOptions::from_env().bucket_client(bucket)?);
        }
        Ok(buckets[bucket].clone())
    }

    fn remember(&self, path: &Path, object: Object) -> Arc<Object> {
        let object = Arc::new(object);
        let mut objects = self.objects.lock();
        if objects.len() == objects.capacity() {
            objects.retain(|_, object| object.strong_count() > 0);
        }
        objects.insert(path.into(), Arc::downgrade(&object));
        object
    }
}

/// The name that the job knows a file by. That of a web address leaves out the query and the password, which are often secret.
pub(crate) fn name_of(context: &Context, path: &Path) -> PathBuf {
    if !is_web(path) {
        return path.into();
    }
    let Ok(url) = Url::parse(&path.to_string_lossy()) else { return "https://…".into() };
    let stores = Stores::of(context);
    let mut known = stores.web.lock();
    let origin = url.origin().ascii_serialization();
    let mut name = PathBuf::from(format!("{origin}{}", url.path()));
    for count in 2.. {
        if *known.entry(name.clone()).or_insert_with(|| url.clone()) == url {
            break;
        }
        name = format!("{origin}({count}){}", url.path()).into();
    }
    name
}

/// The object at `path` as it is now, if there is one.
pub(crate) fn find(context: &Context, path: &Path) -> Result<Option<Arc<Object>>> {
    match look_up(context, path) {
        Err(error) if failure::is_not_found(&error) => Ok(None),
        found => found.map(Some),
    }
}

fn look_up(context: &Context, path: &Path) -> Result<Arc<Object>> {
    let stores = Stores::of(context);
    let address = stores.address(path)?;
    let object = context.io(IoOperation::Open, path, || Object::look_up(context, path, address))?;
    Ok(stores.remember(path, object))
}

/// The object at `path`, as it was when it was found or listed.
pub(crate) fn open(context: &Context, path: &Path) -> Result<InputFile> {
    let known = Stores::of(context).objects.lock().get(path).and_then(Weak::upgrade);
    let object = known.map_or_else(|| look_up(context, path), Ok)?;
    let size = object.size();
    Ok(InputFile::new(context, path, Reader::new(object), size))
}

/// Gives `visit` every object beneath `folder` at any depth, with its path.
pub(crate) fn list(
    context: &Context,
    folder: &Path,
    mut visit: impl FnMut(&str, Arc<Object>) -> Result<()>,
) -> Result<()> {
    let stores = Stores::of(context);
    let address = stores.address(folder)?;
    let (bucket, _) = split_bucket(folder)?;
    let mut rest = address.client.list(Some(&address.key));
    loop {
        let next_page = address.network.spawn(async move {
            let page: Vec<_> = rest.by_ref().take(PAGE).try_collect().await.map_err(Failure::from)?;
            Ok((page, rest))
        });
        let page;
        (page, rest) = context.io(IoOperation::Open, folder, || next_page.finish(context))?;
        let is_last = page.len() < PAGE;
        for found in page {
            let path = format!("{bucket}/{}", found.location);
            let object = Object::listed(context, path.as_ref(), &address, found);
            visit(&path, stores.remember(path.as_ref(), object))?;
        }
        if is_last {
            return Ok(());
        }
    }
}
