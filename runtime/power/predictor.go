package power

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// Hold is how long a predicted use is waited for.
const Hold = 45 * time.Minute

const (
	rememberedDays = 28
	halfLifeDays   = 10
	// likelyEnough is the chance of a use at which a load is worth its cost.
	likelyEnough = 0.45
	// doubt counts as that many days without a use, so that one or two uses make no habit.
	doubt      = 1.5
	resolution = 5 * time.Minute
	day        = 24 * time.Hour
)

// A Predictor learns the times of day at which a model is used, weekdays apart from weekends. It
// follows the wall clock of the times that it is given. Its zero value is ready, and it is safe for
// concurrent use.
type Predictor struct {
	mutex sync.Mutex
	uses  []time.Time // in order
}

// Record notes a use. To restore a predictor, record what Uses returned.
func (p *Predictor) Record(uses ...time.Time) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, use := range uses {
		p.uses = append(p.uses, use.Truncate(time.Minute))
	}
	slices.SortFunc(p.uses, time.Time.Compare)
	p.uses = slices.CompactFunc(p.uses, time.Time.Equal)
	if len(p.uses) > 0 {
		p.uses = p.uses[p.firstFrom(p.uses[len(p.uses)-1].Add(-(rememberedDays+1)*day)):]
	}
}

// Uses returns the uses that the predictor remembers, for the app to store.
func (p *Predictor) Uses() []time.Time {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Clone(p.uses)
}

func (p *Predictor) firstFrom(t time.Time) int {
	i, _ := slices.BinarySearchFunc(p.uses, t, time.Time.Compare)
	return i
}

// Next returns when to load the model, if within a day of now a use is likely in the Hold after that.
func (p *Predictor) Next(now time.Time) (load time.Time, ok bool) { return p.within(now, day) }

func (p *Predictor) within(now time.Time, horizon time.Duration) (load time.Time, ok bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for t := now; t.Before(now.Add(horizon)); t = t.Add(resolution) {
		if p.chance(t) >= likelyEnough {
			return p.centre(t), true
		}
	}
	return load, false
}

// centre returns the middle of the best starts in the Hold after earliest, so that the wait has
// slack on both sides of the habit.
func (p *Predictor) centre(earliest time.Time) time.Time {
	var best float64
	var from, to time.Time
	for t := earliest; t.Before(earliest.Add(Hold)); t = t.Add(resolution) {
		switch chance := p.chance(t); {
		case chance > best:
			best, from, to = chance, t, t
		case chance == best:
			to = t
		}
	}
	return from.Add(to.Sub(from) / 2)
}

// chance is the share of like days, the recent ones counting most, with a use in the Hold after
// start's time of day.
func (p *Predictor) chance(start time.Time) float64 {
	used, all := 0.0, doubt
	for ago := 1; ago <= rememberedDays && len(p.uses) > 0; ago++ {
		then := start.AddDate(0, 0, -ago)
		if isWeekend(then) != isWeekend(start) || then.Add(Hold).Before(p.uses[0]) {
			continue
		}
		weight := math.Exp2(-float64(ago-1) / halfLifeDays)
		all += weight
		if i := p.firstFrom(then); i < len(p.uses) && p.uses[i].Before(then.Add(Hold)) {
			used += weight
		}
	}
	return used / all
}

func isWeekend(t time.Time) bool { return t.Weekday() == time.Saturday || t.Weekday() == time.Sunday }

// Run calls preload before each likely use, until ctx is done. The context that preload gets ends
// when the wait for that use is over, which is when to free a model that nobody took.
func (p *Predictor) Run(ctx context.Context, preload func(wait context.Context)) error {
	// Timers stand still while a phone sleeps, so long waits are taken in parts.
	const longestSleep = 15 * time.Minute
	for {
		load, ok := p.within(time.Now(), longestSleep)
		if !ok {
			if err := sleep(ctx, longestSleep); err != nil {
				return err
			}
			continue
		}
		if err := sleep(ctx, time.Until(load)); err != nil {
			return err
		}
		wait, cancel := context.WithDeadline(ctx, load.Add(Hold))
		preload(wait)
		<-wait.Done()
		cancel()
	}
}
