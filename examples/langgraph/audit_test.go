//go:build unix

package main

import "fmt"

// auditSQL records, as each transaction commits, the rows that it wrote and the
// fences that it raised. It takes no lock and refuses nothing.
const auditSQL = `
	CREATE TABLE audit (seq bigserial, thread text, token bigint, written text);
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		IF TG_TABLE_NAME <> 'fencepost_checkpoints' THEN
			INSERT INTO audit (thread, token, written)
			VALUES (NEW.thread_id, coalesce(fencepost_given(convert_to(NEW.thread_id, 'UTF8')), nullif(current_setting('fencepost.token', true), '')::bigint, 0), TG_TABLE_NAME);
		ELSIF NEW.fence IS DISTINCT FROM OLD.fence THEN
			INSERT INTO audit (thread, token) VALUES (convert_from(NEW.name, 'UTF8'), NEW.fence);
		END IF;
		RETURN NULL;
	END $$;
	DO $$ DECLARE name text; BEGIN
		FOREACH name IN ARRAY '{checkpoints, checkpoint_blobs, checkpoint_writes, fencepost_checkpoints}'::text[] LOOP
			EXECUTE 'CREATE CONSTRAINT TRIGGER audit AFTER INSERT OR UPDATE ON ' || name || ' INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION audit()';
		END LOOP;
	END $$`

// hasSaved reports whether the checkpoint before a thread's first search has been
// committed, and nothing else is being written.
func (c *scene) hasSaved() (saved bool) {
	_ = c.db.QueryRowContext(c.ctx, `
		SELECT EXISTS (SELECT FROM checkpoints WHERE checkpoint_ns <> '' AND metadata ->> 'step' = '0')
			AND NOT EXISTS (SELECT FROM pg_stat_activity
				WHERE datname = current_database() AND pid <> pg_backend_pid() AND xact_start IS NOT NULL)`).Scan(&saved)
	return saved
}

// A verdict is what the database shows of all its threads.
type verdict struct {
	forks    int // checkpoints that have more than one successor
	finished int // threads whose graph got to its last node
	holders  int // tokens that wrote a checkpoint
	// Rows that were committed after a higher token had been, in each table.
	staleCheckpoints, staleBlobs, staleWrites int
}

const verdictSQL = `
	WITH stale AS (
		SELECT written FROM (SELECT *, max(token) OVER (PARTITION BY thread ORDER BY seq) AS highest FROM audit) AS a
		WHERE token < highest)
	SELECT
		(SELECT count(*) FROM (SELECT FROM checkpoints GROUP BY thread_id, checkpoint_ns, parent_checkpoint_id HAVING count(*) > 1) AS f),
		(SELECT count(DISTINCT thread_id) FROM checkpoints WHERE checkpoint -> 'versions_seen' ? 'publish'),
		(SELECT count(DISTINCT (thread, token)) FROM audit WHERE written = 'checkpoints'),
		(SELECT count(*) FROM stale WHERE written = 'checkpoints'),
		(SELECT count(*) FROM stale WHERE written = 'checkpoint_blobs'),
		(SELECT count(*) FROM stale WHERE written = 'checkpoint_writes')`

func (c *scene) verdict() (v verdict) {
	c.t.Helper()
	c.must(c.db.QueryRowContext(c.ctx, verdictSQL).Scan(&v.forks, &v.finished, &v.holders, &v.staleCheckpoints, &v.staleBlobs, &v.staleWrites))
	return v
}

func (v verdict) stale() int { return v.staleCheckpoints + v.staleBlobs + v.staleWrites }

func (v verdict) String() string {
	return fmt.Sprintf("threads finished: %d, forks: %d, stale rows: %d", v.finished, v.forks, v.stale())
}

// sound is the verdict, which must be that so many threads finished unharmed.
func (c *scene) sound(threads int) verdict {
	c.t.Helper()
	v := c.verdict()
	if v.forks > 0 || v.stale() > 0 || v.finished != threads {
		c.t.Fatal("the fence did not hold: ", v)
	}
	return v
}
