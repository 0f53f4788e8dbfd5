package seam

import (
	"context"

	"github.com/seam/seam/frontend/hub"
)

func hubClient(o *Options) (*hub.Client, error) {
	client, err := hub.FromEnvironment()
	if err == nil {
		client.Progress = o.Progress
	}
	return client, err
}

func download(ctx context.Context, name string, o *Options) (string, error) {
	client, err := hubClient(o)
	if err != nil {
		return "", err
	}
	return client.Fetch(ctx, name)
}

func downloadTokenizer(ctx context.Context, name string, o *Options) (string, error) {
	client, err := hubClient(o)
	if err != nil {
		return "", err
	}
	return client.FetchTokenizer(ctx, name)
}
