package power

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type habit struct {
	weekend bool
	at      time.Duration
}

// simulateUser returns eight weeks of uses. Each habit is kept on 85% of its days, give or take 10
// minutes, and every other day has a use at a random waking hour.
func simulateUser(random *rand.Rand, start time.Time, habits []habit) (uses []time.Time) {
	for d := range 56 {
		midnight := start.AddDate(0, 0, d)
		for _, h := range habits {
			if h.weekend == isWeekend(midnight) && random.Float64() < 0.85 {
				uses = append(uses, midnight.Add(h.at+time.Duration(random.NormFloat64()*float64(10*time.Minute))))
			}
		}
		if random.IntN(2) == 0 {
			uses = append(uses, midnight.Add(7*time.Hour+time.Duration(random.Int64N(int64(16*time.Hour)))))
		}
	}
	slices.SortFunc(uses, time.Time.Compare)
	return uses
}

// score counts what happens after two weeks of learning.
type score struct{ uses, warm, loads, wasted int }

func (s *score) add(t *testing.T, seed uint64, habits []habit) {
	synctest.Test(t, func(t *testing.T) {
		start, predictor := time.Now(), &Predictor{}
		uses := simulateUser(rand.New(rand.NewPCG(seed, 2)), start, habits)
		ctx, cancel := context.WithCancel(t.Context())
		var loads []time.Time
		var running sync.WaitGroup
		running.Go(func() { _ = predictor.Run(ctx, func(context.Context) { loads = append(loads, time.Now()) }) })
		for _, use := range uses {
			time.Sleep(time.Until(use))
			predictor.Record(use)
		}
		cancel()
		running.Wait()
		s.count(start.AddDate(0, 0, 14), uses, loads)
	})
}

func (s *score) count(from time.Time, uses, loads []time.Time) {
	serves := func(load, use time.Time) bool { return load.Before(use) && use.Sub(load) < Hold }
	for _, use := range uses {
		if use.After(from) {
			if s.uses++; slices.ContainsFunc(loads, func(load time.Time) bool { return serves(load, use) }) {
				s.warm++
			}
		}
	}
	for _, load := range loads {
		if load.After(from) {
			if s.loads++; !slices.ContainsFunc(uses, func(use time.Time) bool { return serves(load, use) }) {
				s.wasted++
			}
		}
	}
}

func TestPredictorOnSimulatedUsers(t *testing.T) {
	var regular, erratic score
	for seed := range uint64(3) {
		regular.add(t, seed, []habit{{false, 8 * time.Hour}, {false, 18*time.Hour + 30*time.Minute}, {true, 11 * time.Hour}})
		erratic.add(t, seed, nil)
	}
	t.Logf("with habits %+v; without %+v", regular, erratic)
	assert.Greater(t, float64(regular.warm)/float64(regular.uses), 0.6)
	assert.Less(t, float64(regular.wasted)/float64(regular.loads), 0.3)
	assert.Less(t, erratic.loads, 5)
}

func TestPredictorForgetsAndKeepsToTheWallClock(t *testing.T) {
	var p Predictor
	zone := time.FixedZone("east", 5*3600)
	monday := time.Date(2026, time.March, 2, 23, 55, 0, 0, zone)
	for d := range 3 {
		p.Record(monday.AddDate(0, 0, d).UTC())
	}
	load, ok := p.Next(time.Date(2026, time.March, 5, 12, 0, 0, 0, zone))
	assert.True(t, ok)
	assert.WithinDuration(t, monday.AddDate(0, 0, 3).Add(-Hold/2), load, resolution)

	_, ok = p.Next(monday.AddDate(0, 0, 21))
	assert.False(t, ok, "the habit has lapsed")
	p.Record(monday.AddDate(1, 0, 0))
	assert.Len(t, p.Uses(), 1)
}

func TestACancelledPredictorLoadsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Predictor
		for ago := range rememberedDays {
			p.Record(time.Now().AddDate(0, 0, -ago-1).Add(time.Minute))
		}
		load, _ := p.Next(time.Now())
		require.WithinDuration(t, time.Now(), load, 0, "the load is due at once")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		for range 20 { // select chooses at random among what is ready
			assert.ErrorIs(t, p.Run(ctx, func(context.Context) { t.Error("preload was called") }), context.Canceled)
		}
	})
}
