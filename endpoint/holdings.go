package endpoint

// Holdings is what a worker has set aside for its peers. All of it comes back by
// the time that the worker has closed.
type Holdings struct {
	Budget int // bytes for unexpected messages
	Stages int // staging buffers
	Peers  int // places in the matchers' lists
	// StageQuota says that some of the receivers' share of the staging pool is taken.
	StageQuota bool
}

// Holdings is for finding leaks. The worker's endpoints must have ended.
func (w *Worker) Holdings() Holdings {
	h := Holdings{Budget: w.matchers[0].budget.Taken(), Stages: w.memory.StagesInUse()}
	for i := range w.matchers {
		m := &w.matchers[i]
		m.mu.Lock()
		h.Peers += m.origins.Len() + m.starved.Len()
		m.unlock()
	}
	if h.StageQuota = !w.stages.TryAcquire(maxWorkerStages); !h.StageQuota {
		w.stages.Release(maxWorkerStages)
	}
	return h
}
