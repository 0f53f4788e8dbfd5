package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/seam/seam/runtime/llm"
)

type metrics struct {
	page       http.Handler
	requests   *prometheus.CounterVec
	firstToken prometheus.Histogram
}

func newMetrics(m *llm.Model) *metrics {
	registry := prometheus.NewRegistry()
	all := &metrics{
		page: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "seam_http_requests_total", Help: "HTTP requests, by route and status.",
		}, []string{"route", "code"}),
		firstToken: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "seam_time_to_first_token_seconds", Help: "Time from a request to its first token, queueing included.",
			Buckets: prometheus.ExponentialBuckets(0.005, 2, 15),
		}),
	}
	registry.MustRegister(all.requests, all.firstToken, statsCollector{m},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return all
}

func (m *metrics) serve(w http.ResponseWriter, r *http.Request) error {
	m.page.ServeHTTP(w, r)
	return nil
}

func (m *metrics) counted(route string, handle http.HandlerFunc) http.Handler {
	return promhttp.InstrumentHandlerCounter(m.requests.MustCurryWith(prometheus.Labels{"route": route}), handle)
}

// statsCollector reports one snapshot of the scheduler for each scrape.
type statsCollector struct{ model *llm.Model }

func (c statsCollector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c statsCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name string, value int, help string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("seam_"+name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	total := func(name string, value int64, help string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("seam_"+name+"_total", help, nil, nil), prometheus.CounterValue, float64(value))
	}
	s := c.model.Stats()
	gauge("requests_running", s.Running, "Requests in the batch.")
	gauge("requests_waiting", s.Waiting, "Requests in the queue.")
	gauge("kv_pages", s.Pages, "Size of the KV pool, in pages.")
	gauge("kv_pages_used", s.UsedPages, "KV pages that requests hold.")
	gauge("kv_pages_cached", s.CachedPages, "KV pages that keep old prefixes until they are needed.")
	total("steps", s.Steps, "Steps of the model.")
	total("prompt_tokens", s.PromptTokens, "Prompt tokens computed.")
	total("cached_tokens", s.CachedTokens, "Prompt tokens found in the KV cache.")
	total("generated_tokens", s.GeneratedTokens, "Tokens generated.")
	total("drafted_tokens", s.DraftedTokens, "Tokens guessed by speculation.")
	total("accepted_tokens", s.AcceptedTokens, "Guessed tokens that were right.")
	total("preemptions", s.Preemptions, "Times that a request gave up its pages to an older one.")
}
