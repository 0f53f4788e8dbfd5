package hub

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"
)

// refusal explains a response that is no success, and is nil for one that is.
func (r *repository) refusal(response *http.Response) error {
	answer := response.Status
	if message := response.Header.Get("X-Error-Message"); message != "" {
		answer += ": " + message
	}
	switch status, code := response.StatusCode, response.Header.Get("X-Error-Code"); {
	case status < 300 || status < 400 && response.Header.Get("X-Linked-Etag") != "":
		return nil
	case code == "RevisionNotFound":
		return fmt.Errorf("%w %q", errNoRevision, r.revision)
	case code == "GatedRepo":
		return fmt.Errorf("the repository is gated: accept its terms at %s/%s, and %s", r.Endpoint, r.id, r.tokenRemedy())
	case code == "RepoNotFound" || status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("the repository does not exist, or is not open to you (%s): check its name, and if it is private, %s", answer, r.tokenRemedy())
	case status == http.StatusNotFound:
		return errAbsent
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		wait := waitAskedBy(response)
		if wait > 0 {
			answer += fmt.Sprintf("; try again in %v", wait)
		}
		return transientError{error: errors.New("the hub answers " + answer), wait: wait}
	}
	return errors.New("the hub answers " + answer)
}

func (c *Client) tokenRemedy() string {
	if c.withheld && c.Token == "" {
		return "set HF_TOKEN without HF_HUB_DISABLE_IMPLICIT_TOKEN, which keeps any token from being sent"
	}
	return "set HF_TOKEN"
}

// spentQuota matches a RateLimit header, such as "api";r=0;t=55: no request remains for 55 seconds.
var spentQuota = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// waitAskedBy adds a second to what a server asks for, since servers round down.
func waitAskedBy(response *http.Response) time.Duration {
	wait := seconds(response.Header.Get("Retry-After"))
	if spent := spentQuota.FindStringSubmatch(response.Header.Get("RateLimit")); spent != nil && response.StatusCode == http.StatusTooManyRequests {
		wait = seconds(spent[1])
	}
	if wait == 0 {
		return 0
	}
	return wait + time.Second
}
