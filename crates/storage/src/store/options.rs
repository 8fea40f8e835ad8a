//! How to reach a store, and the client that comes of that.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cursorx_core::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use reqwest::Url;

use super::failure::Failure;

/// A connection that is silent for so long is given up. One that is only slow may take any time.
const SILENCE: Duration = Duration::from_secs(60);

const CHAIN_VARIABLE: &str = "CURSORX_CREDENTIAL_CHAIN";

/// How to reach a bucket: its endpoint, and who is asking. See [`Buckets`](super::Buckets).
///
/// It must give keys, be [`anonymous`](Self::anonymous) or allow the [`credential_chain`](Self::credential_chain).
#[derive(Clone, Default)]
#[must_use]
pub struct StoreOptions {
    settings: Vec<(Setting, String)>,
    has_chain: bool,
    retries: Option<usize>,
}

#[derive(Clone, Debug)]
enum Setting {
    Endpoint,
    KeyId,
    Secret,
    Named(String),
    /// Of the environment, which also holds those of other stores and tools.
    Variable(String),
}

impl StoreOptions {
    /// None at all.
    pub fn new() -> Self {
        Self::default()
    }

    /// Those that the variables `AWS_…`, `GOOGLE_…` or `AZURE_…` give, and `CURSORX_CREDENTIAL_CHAIN=true`.
    pub fn from_env() -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((Setting::Variable(name.to_str()?.to_ascii_lowercase()), value.into_string().ok()?))
        });
        let has_chain = std::env::var(CHAIN_VARIABLE).is_ok_and(|value| is_true(&value));
        Self { settings: variables.collect(), has_chain, retries: None }
    }

    /// The URL of a server other than the cloud's own, such as MinIO or R2.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        self.with(Setting::Endpoint, url)
    }

    /// The region of a bucket of S3. Default: `us-east-1`.
    pub fn region(self, region: impl Into<String>) -> Self {
        self.set("region", region)
    }

    /// The id and the secret of an access key of S3, or the name and the key of an account of Azure.
    pub fn keys(self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.with(Setting::KeyId, id).with(Setting::Secret, secret)
    }

    /// Signs no request, as for a public bucket.
    pub fn anonymous(self) -> Self {
        self.set("skip_signature", "true")
    }

    /// Where no keys are given, looks for the identity of the pod, container or machine. That asks the cloud's metadata service.
    pub fn credential_chain(self) -> Self {
        Self { has_chain: true, ..self }
    }

    /// How often a request is repeated after a transient failure, with growing pauses. Default: 10, within three minutes.
    pub fn retries(self, retries: usize) -> Self {
        Self { retries: Some(retries), ..self }
    }

    /// Any other setting of the `object_store` crate, such as `session_token` or `service_account`.
    pub fn set(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(Setting::Named(name.into()), value)
    }

    fn with(mut self, setting: Setting, value: impl Into<String>) -> Self {
        self.settings.push((setting, value.into()));
        self
    }

    /// The client for `bucket`, which is a scheme and a name. Nothing is sent.
    pub(super) fn bucket_client(&self, bucket: &str) -> Result<Arc<dyn ObjectStore>> {
        let defaults = RetryConfig::default();
        let retry = RetryConfig { max_retries: self.retries.unwrap_or(defaults.max_retries), ..defaults };
        // The three builders have the same methods, but no trait in common.
        macro_rules! client {
            ($builder:ty, $key:ty, $cloud:expr, [$($credential:ident),*], [$($endpoint:ident),*]) => {{
                let settings: Vec<($key, &str)> = self.settings_for(&$cloud)?;
                let identifies = |(key, value): &($key, &str)| {
                    [$(<$key>::$credential),*].contains(key) || *key == <$key>::SkipSignature && is_true(value)
                };
                if !self.has_chain && !settings.iter().any(identifies) {
                    return Err($cloud.lacks_keys(bucket));
                }
                let is_plain = |(key, url): &($key, &str)| [$(<$key>::$endpoint),*].contains(key) && url.starts_with("http://");
                let options = client_options(settings.iter().any(is_plain));
                let builder = <$builder>::new().with_url(bucket).with_retry(retry).with_client_options(options);
                let builder = settings.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value));
                builder.build().map(|client| Arc::new(client) as Arc<dyn ObjectStore>)
            }};
        }
        let client = match bucket.split_once(':') {
            Some(("s3", _)) => client!(AmazonS3Builder, AmazonS3ConfigKey, S3, [AccessKeyId], [Endpoint, S3Endpoint]),
            Some(("gs", _)) => client!(
                GoogleCloudStorageBuilder,
                GoogleConfigKey,
                GOOGLE,
                [ServiceAccount, ServiceAccountKey, ApplicationCredentials, BearerToken],
                [BaseUrl]
            ),
            _ => client!(MicrosoftAzureBuilder, AzureConfigKey, AZURE, [AccessKey, SasKey, Token], [Endpoint]),
        };
        client.map_err(|error| Error::usage(format!("cannot set up {bucket}: {}", Failure::cause_of(&error))))
    }

    fn settings_for<K: std::str::FromStr>(&self, cloud: &Cloud) -> Result<Vec<(K, &str)>> {
        let mut settings = Vec::new();
        for (setting, value) in self.settings.iter().filter(|(_, value)| !value.is_empty()) {
            let name = match setting {
                Setting::Endpoint => cloud.endpoint,
                Setting::KeyId => cloud.keys[0],
                Setting::Secret => cloud.keys[1],
                Setting::Named(name) => name,
                Setting::Variable(name) if name.starts_with(cloud.prefix) && name.parse::<K>().is_ok() => name,
                Setting::Variable(_) => continue,
            };
            let key = name.parse().map_err(|_| Error::usage(format!("{} has no setting {name}", cloud.name)))?;
            settings.push((key, &value[..]));
        }
        Ok(settings)
    }
}

/// Shows no values, since some are secret.
impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreOptions").finish_non_exhaustive()
    }
}

/// What a cloud calls things.
struct Cloud {
    name: &'static str,
    /// Of its variables.
    prefix: &'static str,
    endpoint: &'static str,
    keys: [&'static str; 2],
    usual_variables: &'static str,
}

const S3: Cloud = Cloud {
    name: "S3",
    prefix: "aws_",
    endpoint: "endpoint",
    keys: ["access_key_id", "secret_access_key"],
    usual_variables: "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
};

const GOOGLE: Cloud = Cloud {
    name: "Google Cloud Storage",
    prefix: "google_",
    endpoint: "base_url",
    keys: ["keys"; 2],
    usual_variables: "GOOGLE_APPLICATION_CREDENTIALS",
};

const AZURE: Cloud = Cloud {
    name: "Azure",
    prefix: "azure_",
    endpoint: "endpoint",
    keys: ["account_name", "account_key"],
    usual_variables: "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
};

impl Cloud {
    fn lacks_keys(&self, bucket: &str) -> Error {
        Error::usage(format!(
            "there are no keys for {bucket}: set {}; or {}SKIP_SIGNATURE=true if it is public; \
             or {CHAIN_VARIABLE}=true to use the identity of this machine",
            self.usual_variables,
            self.prefix.to_ascii_uppercase()
        ))
    }
}

/// The client for the one file at `url`.
pub(super) fn web_client(url: Url) -> Result<Arc<dyn ObjectStore>> {
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::usage("a web address cannot hold a user or a password; a signed one will do"));
    }
    let options = client_options(url.scheme() == "http");
    let client = HttpBuilder::new().with_url(url).with_client_options(options).build();
    Ok(Arc::new(client.map_err(|error| Error::usage(Failure::cause_of(&error)))?))
}

#[allow(deprecated, reason = "it has no post-quantum key exchange, but the provider that does builds for minutes")]
fn client_options(allows_http: bool) -> ClientOptions {
    // The client takes its cryptography from the process. A program that has chosen its own keeps that.
    _ = rustls::crypto::ring::default_provider().install_default();
    ClientOptions::new().with_timeout_disabled().with_read_timeout(SILENCE).with_allow_http(allows_http)
}

fn is_true(value: &str) -> bool {
    value == "1" || value.eq_ignore_ascii_case("true")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_client_is_made_without_keys_or_with_an_unknown_setting() {
        let local = StoreOptions::new().endpoint("http://127.0.0.1:1");
        let refusal = |options: StoreOptions, bucket| options.bucket_client(bucket).unwrap_err().to_string();
        for bucket in ["s3://b", "gs://b", "az://b"] {
            assert!(refusal(local.clone().set("skip_signature", "false"), bucket).contains("there are no keys"));
        }
        let keyed = local.keys("id", "c2VjcmV0");
        assert_eq!(refusal(keyed.clone().set("regoin", "x"), "s3://b"), "S3 has no setting regoin");
        assert!(keyed.bucket_client("s3://b").is_ok() && keyed.bucket_client("az://b").is_ok());
        assert!(!format!("{keyed:?}").contains("c2VjcmV0"));
    }
}
