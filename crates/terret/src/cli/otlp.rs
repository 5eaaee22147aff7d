//! Sending Terret's spans to an OpenTelemetry collector.

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{ExporterBuildError, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use terret_core::kernel::Host;
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

/// Dropping it sends the spans that are still waiting.
pub(super) struct Export(SdkTracerProvider);

impl Export {
    /// Nothing is sent anywhere unless a variable names the collector.
    pub(super) fn start(host: &Host) -> Result<Option<Self>, ExporterBuildError> {
        if host.var("OTEL_EXPORTER_OTLP_ENDPOINT").or(host.var("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")).is_none() {
            return Ok(None);
        }
        // It fails only if the program has chosen a provider already.
        #[allow(deprecated, reason = "it must be the provider that the plugins install")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let service = host.var("OTEL_SERVICE_NAME").unwrap_or("terret").to_owned();
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_service_name(service).build())
            .with_batch_exporter(SpanExporter::builder().with_http().build()?);
        Ok(Some(Self(provider.build())))
    }

    /// Spans alone go out: the text of an event has not been redacted.
    pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let ours = filter_fn(|site| site.is_span() && site.target().starts_with("terret"));
        tracing_opentelemetry::layer().with_tracer(self.0.tracer("terret")).with_filter(ours)
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown() {
            tracing::warn!("the last spans were not sent: {error}");
        }
    }
}
