package fleet_test

import (
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
)

// behaviours hold on every kind of server, with and without Pub/Sub. Each has a prefix of its own.
var behaviours = map[string]func(*world){
	"NilFinishesAndLeavesNoKeys":              nilFinishesAndLeavesNoKeys,
	"AddDuringARunIsNotLost":                  addDuringARunIsNotLost,
	"FailuresParkWithTheLastError":            failuresParkWithTheLastError,
	"BackoffSurvivesAddButNotRetry":           backoffSurvivesAddButNotRetry,
	"PanicAndGoexitCostAnAttempt":             panicAndGoexitCostAnAttempt,
	"ManyWorkersRunEachNameOnce":              manyWorkersRunEachNameOnce,
	"OutsideHolderCostsNoAttempt":             outsideHolderCostsNoAttempt,
	"RemovedRunCannotFinishItsSuccessor":      removedRunCannotFinishItsSuccessor,
	"RemoveEndsTheHandlersContext":            removeEndsTheHandlersContext,
	"NamesStayText":                           namesStayText,
	"ShutdownHandsOverAndCostsNoAttempt":      shutdownHandsOverAndCostsNoAttempt,
	"GraceEndsTheLease":                       graceEndsTheLease,
	"DeafHandlerIsLeftBehind":                 deafHandlerIsLeftBehind,
	"ClosingTheLeaseClientEndsRun":            closingTheLeaseClientEndsRun,
	"TakeoverWaitsForExpiryAndDelay":          takeoverWaitsForExpiryAndDelay,
	"CrashesPark":                             crashesPark,
	"TakeoversArePacedAcrossWorkers":          takeoversArePacedAcrossWorkers,
	"LastAttemptsAfterCrashesRunApart":        lastAttemptsAfterCrashesRunApart,
	"StaleWorkerCannotFinishOrFail":           staleWorkerCannotFinishOrFail,
	"StallCostsAnAttemptAndNilIsNotTaken":     stallCostsAnAttemptAndNilIsNotTaken,
	"SleeperHoldsNothingAndAnAddWakesIt":      sleeperHoldsNothingAndAnAddWakesIt,
	"SleeperWakesOnTimeAndNoSooner":           sleeperWakesOnTimeAndNoSooner,
	"AddDuringARunCutsASleepShort":            addDuringARunCutsASleepShort,
	"EarlierTimeWins":                         earlierTimeWins,
	"AddAfterOutlastsARun":                    addAfterOutlastsARun,
	"AlarmDuringARunIsAnAdd":                  alarmDuringARunIsAnAdd,
	"SleepersAreCounted":                      sleepersAreCounted,
	"OfferNamesTheParked":                     offerNamesTheParked,
	"CancelIsToldAndCanSave":                  cancelIsToldAndCanSave,
	"AddAfterCancelWaitsForTheHandler":        addAfterCancelWaitsForTheHandler,
	"CancelTakesANameOutInAnyState":           cancelTakesANameOutInAnyState,
	"CancelledHandlerLosesItsLeaseAfterGrace": cancelledHandlerLosesItsLeaseAfterGrace,
	"AddedIsClosedByItsOwnName":               addedIsClosedByItsOwnName,
	"ProgressRestoresAttempts":                progressRestoresAttempts,
	"NameThatHangsEveryHandlerIsParked":       nameThatHangsEveryHandlerIsParked,
	"HandlerSaysWhoseFaultItIs":               handlerSaysWhoseFaultItIs,
	"LineForAPermitMoves":                     lineForAPermitMoves,
	"FleetsAreListed":                         fleetsAreListed,
}

const noPubSub = "redis without pubsub"

func withoutPubSub(t *testing.T) redis.UniversalClient {
	server := servertest.Real(t)
	if err := server.AddUser("worker", "secret", "~*", "+@all", "-@pubsub"); err != nil {
		t.Fatal(err)
	}
	rdb := servertest.Client(t, server, func(o *redis.Options) { o.Username, o.Password = "worker", "secret" })
	if err := rdb.Publish(t.Context(), "any", "").Err(); !redis.IsPermissionError(err) {
		t.Fatalf("PUBLISH: got %v, want a refusal", err)
	}
	return rdb
}

func TestBehaviour(t *testing.T) {
	t.Parallel()
	for server, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"miniredis": func(t *testing.T) redis.UniversalClient { return servertest.Client(t, servertest.Mini(t)) },
		"redis":     func(t *testing.T) redis.UniversalClient { return servertest.Client(t, servertest.Real(t)) },
		noPubSub:    withoutPubSub,
		"cluster": func(t *testing.T) redis.UniversalClient {
			return servertest.ClusterClient(t, servertest.Cluster(t, servers.ClusterConfig{}))
		},
	} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			rdb := connect(t)
			var all sync.WaitGroup
			slots := make(chan struct{}, 4)
			for name, behaviour := range behaviours {
				slots <- struct{}{}
				all.Go(func() {
					defer func() { <-slots }()
					t.Run(name, func(t *testing.T) {
						w := newWorld(t, rdb)
						if server == noPubSub {
							w.poll = 20 * time.Millisecond
						}
						behaviour(w)
					})
				})
			}
			all.Wait()
		})
	}
}
