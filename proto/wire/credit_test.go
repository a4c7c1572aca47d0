package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tagwire/tagwire/hwio"
	"github.com/tagwire/tagwire/internal/testutil/property"
)

func TestCreditCoversTheBufferThatKeepsAMessage(t *testing.T) {
	for n, buffer := range map[int]int{0: 64, 64: 64, 65: 128, 4096: 4096, 4097: 8192, MaxEager: MaxEager} {
		require.Equal(t, buffer+messageOverhead, CreditFor(n), "for %d bytes", n)
	}
}

func TestTheFirstGrantTakes1024SmallMessages(t *testing.T) {
	w := Window{Budget: NewBudget(1<<30, 4<<20)}
	require.ErrorIs(t, w.Charge(1), hwio.ErrProtocol)
	w.Grow()
	w.Grant()
	for range 1024 {
		require.NoError(t, w.Charge(CreditFor(MinBuffer)))
	}
	require.ErrorIs(t, w.Charge(CreditFor(0)), hwio.ErrProtocol)
	require.ErrorIs(t, w.Return(1), hwio.ErrProtocol)

	w.Consume(InitialCredit / 4)
	require.False(t, w.Due())
	w.Consume(1)
	require.True(t, w.Due())
}

func TestABusyPeerLeavesRoomForNewOnes(t *testing.T) {
	const total = 8 * InitialCredit
	budget := NewBudget(total, total)
	busy, fresh := Window{Budget: budget}, Window{Budget: budget}
	for grew := true; grew; {
		grew = busy.Grow()
	}
	require.EqualValues(t, total*3/4, busy.Grant())
	require.True(t, fresh.Grow())
	require.EqualValues(t, InitialCredit, fresh.Grant())
}

func TestWindowsStayWithinTheirBudgetAndGiveItAllBack(t *testing.T) {
	const total, perPeer = 5 * InitialCredit, 3 * InitialCredit
	type peer struct {
		Window
		unspent, kept int
	}
	property.Check(t, func(t *rapid.T) {
		budget := NewBudget(total, perPeer)
		peers := []*peer{{}, {}, {}}
		for _, p := range peers {
			p.Budget = budget
		}
		for range rapid.IntRange(0, 100).Draw(t, "steps") {
			p := peers[rapid.IntRange(0, len(peers)-1).Draw(t, "peer")]
			upTo := func(most int) int { return rapid.IntRange(0, most).Draw(t, "credit") }
			switch step := rapid.IntRange(0, 20).Draw(t, "step"); {
			case step == 20:
				p.Close()
				p.unspent = 0
			case step%5 == 0:
				p.Grow()
			case step%5 == 1:
				before := p.Granted()
				require.GreaterOrEqual(t, p.Grant(), before)
				p.unspent += int(p.Granted() - before)
			case step%5 == 2:
				n := upTo(p.unspent)
				require.NoError(t, p.Charge(n))
				p.unspent, p.kept = p.unspent-n, p.kept+n
			case step%5 == 3:
				n := upTo(p.kept)
				p.Consume(n)
				p.kept -= n
			default:
				n := upTo(p.unspent)
				require.NoError(t, p.Return(uint64(n)))
				p.unspent -= n
			}
			require.Equal(t, p.kept, p.Held())
			require.False(t, p.Allows(p.unspent+1))
			promised := 0
			for _, p := range peers {
				require.LessOrEqual(t, p.unspent+p.kept, perPeer)
				promised += p.unspent + p.kept
			}
			require.LessOrEqual(t, promised, budget.Taken())
			require.LessOrEqual(t, budget.Taken(), total)
		}
		for _, p := range peers {
			p.Close()
			p.Consume(p.kept)
		}
		require.Zero(t, budget.Taken())
	})
}
