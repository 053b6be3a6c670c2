BEGIN TRANSACTION;
CREATE TABLE "_bucketline_ledger" (table_name TEXT NOT NULL, number BIGINT NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (table_name, number));
INSERT INTO "_bucketline_ledger" VALUES('t',1,'{"version":1,"destination":"the table t","run":"525292adfa144237afbbe43b25e31682","time":"2026-12-31T21:37:11.233925Z","event":{"type":"claim","load":"305df6ec49bf4bfba584a090fbaaac7d","time":"2026-12-31T21:37:11.216928Z","feed":{"source":"gs://drop/all/","mode":"all_unprocess","pick":"last_modified","mapping":"44136fa355b3678a","sync":null},"files":[["gs://drop/all/b.csv",1774555352575756,9,"q1X3Xg==","2026-01-02T00:00:00Z",1,0,0,null,false]],"outputs":[],"types":{},"after":null,"baseline":false}}');
INSERT INTO "_bucketline_ledger" VALUES('t',2,'{"version":1,"destination":"the table t","run":"525292adfa144237afbbe43b25e31682","time":"2026-12-31T21:37:11.238319Z","event":{"type":"commit","load":"305df6ec49bf4bfba584a090fbaaac7d"}}');
CREATE TABLE "t" ("id" TEXT, "n" TEXT, "_source_file" TEXT);
INSERT INTO "t" VALUES('2','5','gs://drop/all/b.csv');
COMMIT;
