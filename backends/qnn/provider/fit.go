package provider

import (
	"errors"
	"fmt"
	"strings"

	"github.com/seam/seam/backends/qnn/internal/contexts"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
)

// ErrUnprepared is wrapped by the error for a region that has no context that serves here, and may
// not be compiled again: under Options.PreparedOnly, or because the artifact is device-only.
var ErrUnprepared = errors.New("the model is not prepared for this NPU")

// MisfitError is that error for a context that was compiled for something else. Such a context is
// never loaded.
type MisfitError struct {
	Entry       string
	Region      int // in the entry's plan
	Differences []Difference
}

// Difference is a Field ("SoC", "architecture", "VTCM size" or "SDK version") with its values
// as Prepared and Here.
type Difference = contexts.Difference

func (e *MisfitError) Error() string {
	var fields []string
	for _, d := range e.Differences {
		fields = append(fields, fmt.Sprintf("%s (%s, but here %s)", d.Field, d.Prepared, d.Here))
	}
	return fmt.Sprintf("region %d of entry %q was prepared for another %s", e.Region, e.Entry, strings.Join(fields, ", "))
}

var errEmulator = errors.New("the variants share their weights, which the emulator cannot load")

// unfit says why c, which may be nil, does not serve here. sdkVersion is empty if it is not known yet.
func (o *Offloader) unfit(e *model.Entry, region int, c *contexts.Context, sdkVersion string) error {
	if c == nil {
		return fmt.Errorf("region %d of entry %q has no context binary", region, e.Name)
	}
	if differences := c.Misfit(o.options.Device, sdkVersion); differences != nil {
		return &MisfitError{e.Name, region, differences}
	}
	if c.Shared && o.emulated {
		return errEmulator
	}
	return nil
}

func (o *Offloader) mayCompile() bool { return !o.options.PreparedOnly && !o.model.DeviceOnly }

// checkPrepared finds what it can without the libraries, which are large and never unloaded.
func (o *Offloader) checkPrepared() error {
	for _, e := range o.model.Entries {
		for _, region := range htpRegions(e) {
			if why := o.unfit(e, region, contexts.Find(o.model, e, region), ""); why != nil {
				return o.unprepared(why)
			}
		}
	}
	return nil
}

func (o *Offloader) unprepared(why error) error {
	err := fmt.Errorf("%w: %w", ErrUnprepared, why)
	switch {
	case errors.Is(why, errEmulator):
		return option.Errorf("%w; to try it here, compile it with ‹share-weights›=false", err)
	case o.options.Device.SoCModel == 0:
		return option.Errorf("%w; if it is that SoC, say so with ‹soc›", err)
	case o.model.DeviceOnly:
		return option.Errorf("%w; with ‹device-only› it has no weights to compile again from, so compile the model for this device", err)
	}
	return err
}
