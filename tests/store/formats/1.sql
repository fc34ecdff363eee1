PRAGMA application_id = 1214343546;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        time INTEGER NOT NULL,
        type TEXT NOT NULL,
        details TEXT NOT NULL,
        lease INTEGER,
        project TEXT
    );
INSERT INTO "events" VALUES(1,590,'change','{"by": "alice", "what": "created"}',10,'default');
INSERT INTO "events" VALUES(2,590,'state','{"state": "scheduled"}',10,'default');
INSERT INTO "events" VALUES(3,590,'change','{"by": "alice", "what": "created"}',11,'default');
INSERT INTO "events" VALUES(4,590,'state','{"state": "scheduled"}',11,'default');
INSERT INTO "events" VALUES(5,590,'change','{"by": "alice", "what": "changed duration to 1m30s"}',11,'default');
CREATE TABLE leases (
        id INTEGER PRIMARY KEY,
        state TEXT NOT NULL,
        project TEXT NOT NULL,
        settled INTEGER NOT NULL, -- when, or 0
        caller TEXT NOT NULL DEFAULT '',
        request_id TEXT,
        series INTEGER,
        record TEXT NOT NULL
    );
INSERT INTO "leases" VALUES(1,'done','default',1,'','first',NULL,'{"id":1,"submitted":0,"work":50,"work_left":50,"state":"done","reason":"","late_by":0,"price":0.013889,"surcharge":0.0,"request":{"kind":"best-effort","groups":[{"vms":1,"resources":{"cpu":100,"memory":1024}}],"duration":50,"name":"finished","preemptible":true,"project":"default","bid":1,"request_id":"first","written_as_groups":false},"history":[[0,"new"],[0,"pending"],[0,"queued"],[0,"scheduled"],[0,"active"],[50,"done"]],"runs":[{"start":0,"end":50,"phase":"over","resumes":false,"ending":"finish","occupied":0,"up":0,"started":0,"ended":50,"vacated":50,"lost":false,"failures":0,"booking":{"start":0,"end":50,"pinned":false,"placement":[[0,"node1",1]]},"steps":[]}],"later_runs":[],"saved":[]}');
INSERT INTO "leases" VALUES(2,'suspending','physics',0,'',NULL,NULL,'{"id":2,"submitted":0,"work":3000,"work_left":2514,"state":"suspending","reason":"It was suspended to make room for lease 6.","late_by":0,"price":2.50002,"surcharge":0.0,"request":{"kind":"best-effort","groups":[{"vms":2,"resources":{"cpu":100,"memory":1024}}],"duration":3000,"name":"caf\u00e9 <1>","preemptible":true,"project":"physics","image":["solver",1024],"written_as_groups":false,"ssh_key":"ssh-ed25519 AAAA","user_data":"#cloud-config\n","user":""},"history":[[0,"new"],[0,"pending"],[0,"queued"],[0,"scheduled"],[0,"preparing"],[82,"ready"],[82,"active"],[568,"suspending"]],"runs":[{"start":82,"end":568,"phase":"suspending","resumes":false,"ending":"suspend","blocker":6,"occupied":82,"up":82,"started":82,"ended":568,"lost":false,"failures":0,"booking":{"start":82,"end":600,"pinned":true,"placement":[[0,"node[1-2]",1]]},"steps":[{"kind":"transfer","start":0,"end":82,"began":0,"ended":82,"failed":false,"placement":[[0,"node[1-2]",1]],"source":[]},{"kind":"suspend","start":568,"end":600,"began":568,"failed":false,"placement":[[0,"node[1-2]",1]],"source":[]}]}],"later_runs":[],"saved":[]}');
INSERT INTO "leases" VALUES(3,'suspending','default',0,'',NULL,NULL,'{"id":3,"submitted":0,"work":1000,"work_left":432,"state":"suspending","reason":"It was suspended to make room for lease 6.","late_by":0,"price":0.41667,"surcharge":0.0,"request":{"kind":"deadline","groups":[{"vms":1,"resources":{"cpu":100,"memory":1024}}],"duration":1000,"name":"deadline","preemptible":true,"start":0,"project":"default","written_as_groups":false,"deadline":9000,"user":""},"history":[[0,"new"],[0,"pending"],[0,"scheduled"],[0,"active"],[568,"suspending"]],"runs":[{"start":0,"end":568,"phase":"suspending","resumes":false,"ending":"suspend","blocker":6,"occupied":0,"up":0,"started":0,"ended":568,"lost":false,"failures":0,"booking":{"start":0,"end":600,"pinned":true,"placement":[[0,"node3",1]]},"steps":[{"kind":"suspend","start":568,"end":600,"began":568,"failed":false,"placement":[[0,"node3",1]],"source":[]}]}],"later_runs":[{"start":1032,"end":1464,"phase":"planned","resumes":true,"ending":"finish","lost":false,"failures":0,"booking":{"start":1000,"end":1464,"pinned":true,"placement":[[0,"node3",1]]},"steps":[{"kind":"resume","start":1000,"end":1032,"failed":false,"placement":[[0,"node3",1]],"source":[]}]}],"saved":[]}');
INSERT INTO "leases" VALUES(4,'rejected','default',1,'',NULL,NULL,'{"id":4,"submitted":0,"work":10,"work_left":10,"state":"rejected","reason":"The site holds at most 4 VMs with 1 cpu and 1024 MiB of memory, not 9.","late_by":0,"surcharge":0,"request":{"kind":"best-effort","groups":[{"vms":9,"resources":{"cpu":100,"memory":1024}}],"duration":10,"name":"too large","preemptible":true,"project":"default","written_as_groups":false},"history":[[0,"new"],[0,"pending"],[0,"rejected"]],"runs":[],"later_runs":[],"saved":[]}');
INSERT INTO "leases" VALUES(5,'cancelled','default',1,'',NULL,NULL,'{"id":5,"submitted":0,"work":10,"work_left":10,"state":"cancelled","reason":"","late_by":0,"price":0.004167,"surcharge":0.0,"request":{"kind":"reservation","groups":[{"vms":1,"resources":{"cpu":100,"memory":1024}}],"duration":10,"name":"cancelled","preemptible":false,"start":8000,"project":"default","written_as_groups":false},"history":[[0,"new"],[0,"pending"],[0,"scheduled"],[0,"cancelled"]],"runs":[],"later_runs":[],"saved":[]}');
INSERT INTO "leases" VALUES(6,'preparing','default',0,'',NULL,NULL,'{"id":6,"submitted":100,"work":400,"work_left":400,"state":"preparing","reason":"","late_by":0,"price":0.746673,"surcharge":0.080001,"request":{"kind":"reservation","groups":[{"vms":3,"resources":{"cpu":100,"memory":1024}},{"vms":1,"resources":{"cpu":50,"memory":512}}],"duration":400,"name":"class","preemptible":false,"start":600,"project":"default","image":["class",512],"written_as_groups":true,"user":""},"history":[[100,"new"],[100,"pending"],[100,"scheduled"],[559,"preparing"]],"runs":[{"start":600,"end":1000,"phase":"planned","resumes":false,"ending":"finish","lost":false,"failures":0,"booking":{"start":600,"end":1000,"pinned":true,"placement":[[0,"node[1-3]",1],[1,"node4",1]]},"steps":[{"kind":"transfer","start":559,"end":600,"began":559,"failed":false,"placement":[[0,"node[1-3]",1],[1,"node4",1]],"source":[]}]}],"later_runs":[],"saved":[]}');
INSERT INTO "leases" VALUES(7,'queued','default',0,'',NULL,NULL,'{"id":7,"submitted":100,"work":5000,"work_left":5000,"state":"queued","reason":"","first_expected_start":1464,"late_by":0,"price":8.3334,"surcharge":0.0,"request":{"kind":"best-effort","groups":[{"vms":4,"resources":{"cpu":100,"memory":1024}}],"duration":5000,"name":"queued","preemptible":false,"project":"default","written_as_groups":false},"history":[[100,"new"],[100,"pending"],[100,"queued"]],"runs":[],"later_runs":[],"saved":[],"future_booking":{"start":1464,"end":6464,"pinned":false,"placement":[[0,"node[1-4]",1]]}}');
INSERT INTO "leases" VALUES(8,'scheduled','default',0,'',NULL,NULL,'{"id":8,"submitted":100,"work":100,"work_left":100,"state":"scheduled","reason":"","late_by":0,"price":0.041667,"surcharge":0.0,"request":{"kind":"reservation","groups":[{"vms":1,"resources":{"cpu":100,"memory":1024}}],"duration":100,"name":"far off","preemptible":false,"start":20000,"project":"default","image":["solver",1024],"written_as_groups":false},"history":[[100,"new"],[100,"pending"],[100,"scheduled"]],"runs":[{"start":20000,"end":20100,"phase":"planned","resumes":false,"ending":"finish","lost":false,"failures":0,"booking":{"start":20000,"end":20100,"pinned":true,"placement":[[0,"node1",1]]},"steps":[]}],"later_runs":[],"saved":[]}');
INSERT INTO "leases" VALUES(9,'queued','default',0,'',NULL,NULL,'{"id":9,"submitted":590,"work":300,"work_left":300,"state":"queued","reason":"","late_by":0,"price":0.125001,"surcharge":0.0,"request":{"kind":"deadline","groups":[{"vms":1,"resources":{"cpu":100,"memory":1024}}],"duration":300,"name":"bid","preemptible":true,"project":"default","bid":3,"written_as_groups":false,"deadline":30000},"history":[[590,"new"],[590,"pending"],[590,"queued"]],"runs":[],"later_runs":[],"saved":[]}');
INSERT INTO "leases" VALUES(10,'scheduled','default',0,'alice','class',10,'{"id":10,"submitted":590,"work":60,"work_left":60,"state":"scheduled","reason":"","late_by":0,"price":0.0375,"surcharge":0.0,"series":10,"request":{"kind":"reservation","groups":[{"vms":1,"resources":{"cpu":100,"memory":1024}}],"duration":60,"name":"","preemptible":false,"start":86400,"project":"default","request_id":"class","written_as_groups":false,"user":"alice","repeat":["FREQ=DAILY;COUNT=2","Europe/Paris"]},"original":{"kind":"reservation","groups":[{"vms":1,"resources":{"cpu":100,"memory":1024}}],"duration":60,"name":"","preemptible":false,"start":86400,"project":"default","request_id":"class","written_as_groups":false,"user":"alice","repeat":["FREQ=DAILY;COUNT=2","Europe/Paris"]},"changes":[[590,"alice","created"]],"history":[[590,"new"],[590,"pending"],[590,"scheduled"]],"runs":[{"start":86400,"end":86460,"phase":"planned","resumes":false,"ending":"finish","lost":false,"failures":0,"booking":{"start":86400,"end":86460,"pinned":false,"placement":[[0,"node1",1]]},"steps":[]}],"later_runs":[],"saved":[]}');
INSERT INTO "leases" VALUES(11,'scheduled','default',0,'alice',NULL,10,'{"id":11,"submitted":590,"work":90,"work_left":90,"state":"scheduled","reason":"","late_by":0,"price":0.05625,"surcharge":0.0,"series":10,"request":{"kind":"reservation","groups":[{"vms":1,"resources":{"cpu":100,"memory":1024}}],"duration":90,"name":"","preemptible":false,"start":172800,"project":"default","written_as_groups":false,"user":"alice","repeat":["FREQ=DAILY;COUNT=2","Europe/Paris"]},"original":{"kind":"reservation","groups":[{"vms":1,"resources":{"cpu":100,"memory":1024}}],"duration":60,"name":"","preemptible":false,"start":172800,"project":"default","written_as_groups":false,"user":"alice","repeat":["FREQ=DAILY;COUNT=2","Europe/Paris"]},"changes":[[590,"alice","created"],[590,"alice","changed duration to 1m30s"]],"history":[[590,"new"],[590,"pending"],[590,"scheduled"]],"runs":[{"start":172800,"end":172890,"phase":"planned","resumes":false,"ending":"finish","lost":false,"failures":0,"booking":{"start":172800,"end":172890,"pinned":false,"placement":[[0,"node1",1]]},"steps":[]}],"later_runs":[],"saved":[]}');
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "meta" VALUES('site','"fc5bbc01"');
INSERT INTO "meta" VALUES('copies','[["solver", 1024, "node[1-2]"]]');
INSERT INTO "meta" VALUES('drains','[["node4", 30000, 31000]]');
INSERT INTO "meta" VALUES('ledger','{"revenue": 0.013889, "surcharge": 0.0, "welfare": 1, "undercharging": 0.986111, "winners": 0, "misses": 0}');
INSERT INTO "meta" VALUES('policy_states','{"pricing haizead.policies.pricing:Adaptive": "{\"default\": {\"accepted\": 1.5000120000000001}}"}');
INSERT INTO "meta" VALUES('auction_opened','600');
INSERT INTO "meta" VALUES('last_round','-1');
INSERT INTO "meta" VALUES('recent_bids','[[600, 3, 75.0]]');
INSERT INTO "meta" VALUES('past_use','{}');
INSERT INTO "meta" VALUES('next_id','12');
INSERT INTO "meta" VALUES('now','590');
CREATE TABLE tokens (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        hash TEXT NOT NULL UNIQUE,
        user TEXT NOT NULL,
        label TEXT NOT NULL,
        created INTEGER NOT NULL
    );
INSERT INTO "tokens" VALUES(1,'50d858e0985ecc7f60418aaf0cc5ab587f42c2570a884095a9e8ccacd0f6545c','alice','laptop',590);
CREATE TABLE uses (
        lease INTEGER NOT NULL,
        project TEXT NOT NULL,
        start INTEGER NOT NULL,
        finish INTEGER NOT NULL,
        vms INTEGER NOT NULL,
        cpu REAL NOT NULL,
        memory REAL NOT NULL,
        share REAL NOT NULL,
        charge REAL NOT NULL,
        PRIMARY KEY (finish, lease, start)
    ) WITHOUT ROWID;
INSERT INTO "uses" VALUES(1,'default',0,50,1,100.0,1024.0,0.25,0.013889);
CREATE INDEX unsettled_leases ON leases (id) WHERE NOT settled;
CREATE INDEX settled_leases ON leases (settled) WHERE settled;
CREATE INDEX leases_by_series ON leases (series, id) WHERE series IS NOT NULL;
CREATE INDEX leases_by_state ON leases (state, id);
CREATE UNIQUE INDEX leases_by_request ON leases (caller, request_id) WHERE request_id IS NOT NULL;
CREATE INDEX events_by_lease ON events (lease, id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('events',5);
INSERT INTO "sqlite_sequence" VALUES('tokens',1);
COMMIT;
