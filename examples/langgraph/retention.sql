-- Deletes the threads that have had no checkpoint for 30 days. It commits after
-- each, so run it outside a transaction, as psql and pg_cron do.
DO $$
DECLARE
    cutoff CONSTANT timestamptz := now() - interval '30 days';
    thread text;
BEGIN
    FOR thread IN SELECT thread_id FROM checkpoints GROUP BY thread_id HAVING max((checkpoint->>'ts')::timestamptz) < cutoff LOOP
        PERFORM fencepost_retire(thread); -- with your --name-prefix, if any
        -- That waited for any save under way, so now the thread's age is certain.
        IF EXISTS (SELECT FROM checkpoints WHERE thread_id = thread AND (checkpoint->>'ts')::timestamptz >= cutoff) THEN
            ROLLBACK;
            CONTINUE;
        END IF;
        DELETE FROM checkpoint_blobs WHERE thread_id = thread;
        DELETE FROM checkpoints WHERE thread_id = thread;
        DELETE FROM checkpoint_writes WHERE thread_id = thread;
        COMMIT;
    END LOOP;
END
$$;
