BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE chores (
	name TEXT NOT NULL, 
	begun DOUBLE NOT NULL, 
	CONSTRAINT pk_chores PRIMARY KEY (name)
);
CREATE TABLE decisions (
	run_id INTEGER NOT NULL, 
	repository_id INTEGER NOT NULL, 
	pull INTEGER NOT NULL, 
	"commit" TEXT NOT NULL, 
	verb TEXT NOT NULL, 
	"by" TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	reason TEXT, 
	CONSTRAINT pk_decisions PRIMARY KEY (run_id), 
	CONSTRAINT fk_decisions_repository_id FOREIGN KEY(repository_id) REFERENCES repositories (id) ON DELETE CASCADE, 
	CONSTRAINT fk_decisions_run_id FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "decisions" VALUES(3,1000,1,'3fcfb3b43239dd15a4dedc9c45737a8ba565b13a','accept','maintainer',1798518078.0,'It is faster.');
CREATE TABLE deliveries (
	id TEXT NOT NULL, 
	received DOUBLE NOT NULL, 
	CONSTRAINT pk_deliveries PRIMARY KEY (id)
);
INSERT INTO "deliveries" VALUES('a9efeb5b-1ef3-4f4b-a434-c0d9a7fd4483',1.79851807408055520054e+09);
INSERT INTO "deliveries" VALUES('90ffab06-2af6-4192-b84a-ee09525d124e',1.7985180777623627186e+09);
INSERT INTO "deliveries" VALUES('d738de73-c3ba-4fd7-afa4-248b307a8332',1.79851807887203335757e+09);
INSERT INTO "deliveries" VALUES('e95a8c1b-09bf-45cd-bc1f-47e95d1e9172',1.79851807984936523437e+09);
INSERT INTO "deliveries" VALUES('1bfbc4c5-085a-41da-b5d8-7902e88d5a58',1.79851808064275646209e+09);
CREATE TABLE details (
	point_id INTEGER NOT NULL, 
	author TEXT, 
	images TEXT NOT NULL, 
	settings TEXT, 
	CONSTRAINT pk_details PRIMARY KEY (point_id), 
	CONSTRAINT fk_details_point_id FOREIGN KEY(point_id) REFERENCES points (id) ON DELETE CASCADE
);
INSERT INTO "details" VALUES(1,'maintainer','[["solver","gfx90a",3,3]]','{"policy":{"allow":{"scratch":64},"rule":[{"kernel":"m_test::*","ignore":true}]}}');
INSERT INTO "details" VALUES(2,'contributor','[["solver","gfx90a",4,4]]','{}');
CREATE TABLE outcomes (
	point_id INTEGER NOT NULL, 
	verdict TEXT NOT NULL, 
	title TEXT NOT NULL, 
	harm TEXT, 
	CONSTRAINT pk_outcomes PRIMARY KEY (point_id), 
	CONSTRAINT fk_outcomes_point_id FOREIGN KEY(point_id) REFERENCES points (id) ON DELETE CASCADE
);
INSERT INTO "outcomes" VALUES(2,'fail','1 GPU kernel regressed · Kernel count changed, 3 → 4','{"kernels":1,"worst":[{"track":2182682099616462009,"base":{"symbol":"__omp_offloading_fe00_20c6e3__QMm_flowPreconstruct_l10","binary":"solver","target":"gfx90a","vgpr":16,"agpr":0,"sgpr":20,"vgpr_spills":0,"sgpr_spills":0,"scratch":0,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":392,"file":null,"line":10,"fingerprint":"bfd74883f081b77a","allocated_vgpr":16,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false}},"head":{"symbol":"__omp_offloading_fe00_20c6ce__QMm_flowPreconstruct_l11","binary":"solver","target":"gfx90a","vgpr":30,"agpr":0,"sgpr":25,"vgpr_spills":0,"sgpr_spills":0,"scratch":520,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":784,"file":null,"line":11,"fingerprint":"bbdc68f85b5249d1","allocated_vgpr":32,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false}},"breaches":["scratch"]}]}');
CREATE TABLE points (
	id INTEGER NOT NULL, 
	repository_id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	"commit" TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	committed DOUBLE NOT NULL, 
	recorded DOUBLE NOT NULL, 
	subject TEXT NOT NULL, 
	snapshot BLOB NOT NULL, 
	tracks BLOB NOT NULL, 
	CONSTRAINT pk_points PRIMARY KEY (id), 
	CONSTRAINT fk_points_repository_id FOREIGN KEY(repository_id) REFERENCES repositories (id) ON DELETE CASCADE, 
	CONSTRAINT uq_points_repository_id_key_commit UNIQUE (repository_id, "key", "commit")
);
INSERT INTO "points" VALUES(1,1000,'','0000000aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',1767268800000,1767268800.0,1.79851807724587893491e+09,'Change 0',X'28B52FFD604D05AD0F00661F5D233089E80143D458C7AEC16627DA2AD2A4140E8035A5073933EC59A83131241D18C2401553005300520031521741D4393E680CBDFAB5D2F1CA6AC1CC611D188B8A0596C456E370011160580EEBA0588649A5AD3E199CD9FF0CB365E3035CFD6504D1C78AAB4F4F2D377E6E47EC38686C5DD69EB261B51ADF862A8DEC08EF65641DC22C2BA45929AB718D9C891537A248880E37BEEED4BE8DC64F1BA861D9F13EAB33582D1E0B466D0859EFEE93EAB5933EAF8B62C6DEF99B3DC12E40A01F1D4460E01CC295873087201E9D33256CFA019144ABC3A814C12524CAD40893837EFBD1FF5E9666314844304CB2C0D84C59A3EACE4456639FF259FD4BB3B1BF8CAC9802D1D815A4750E99C68D373B92DEA3ACDC7EC7C68CD7D7BA27A19E0D68E13FEF760D008F7F69367EA2AE0EABC5A44BC2D6A2F8535E02E1439485210C4B16C657A263BF6629140904B32063C9528F47D4FEFCF7BB963EEC686CEF7448726ABBE910CA8715432872482137A9BCD2F30467A52458E3322080A229126B07F7A480B6950501A93582A747F0F48A8A116900625E6AF4144302425A379BDA204E91542F966A08DE2883531D07301331AF0711E285B5803DD0240FA0F37E5BADD5A21223FA572343735F01A667BB692DB41AE460E2914AEB78F31BDC597C4040CA0B89EB0FB044EDB52E24CCF8C8F808B5A42221107B',X'82A76E756D6265727393CF1E4A71CE253E34B9CF14B065A60E89DEC3CF0C400B7115D7FADCA6616273656E7490');
INSERT INTO "points" VALUES(2,1000,'','0000001aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',1767355200000,1767355200.0,1.79851808016597485536e+09,'Add a work array (#1)',X'28B52FFD602407DD100066A162242089AA0E034B7F22F2C0050D894248483281470E86D01EAEFF9FA061C609EA004802A0015800580056002FA232729D1054DF24D5F77EE01EDB367565D4F62BF1E6C00EAD41EB02AC6AECE9B890041810077670988156796D330C11E5090D94E5D303B73DE52455F875DB8C59EFDD15144F771CB8DF9696A97CBE983BC592ADD01D01717E216D7157408A2D9C72BA6F69F70BE12F2471B753C4F83A234E0214DD9DEAC832D5709FF5911AF78ED9D4F6E22BF1482C2C4B8CCD47C1CA529756D8D6519275A7CDD79032237201429DD093080CDE6BC840A43D0469285FCCD2DCA7AADA68612BC24B501806237CB5C4FDC5A618D639F9EB2C3A4A5B9EA5811A06C6E7A1D24EB623CA987B5339BFE6ACA87B4F097D290DC2BD15E47D1D1BF706A43C5510D6AFBE9321F70564EA3E2825A68D18008F392BEAAE98D8465F095A1986501A43304A8C106112A4694EB38521860F739C2569585492063E0AC2D8C3100BC4082310A7298C598FC7C4AD98932175ABE20EF74BD196AAC8F2A31DA3547C3D4A53C72A3D5A2555C14EE83720B0222192BA0D9966C0C6CB028314979359AC2D28F39D46522913A5B698AC10F3EA49AD08DE862202B5801A85BA246B04F3B0710B27E50460A269667E8A9099420EAF5A1CB04CC4A41E481E6FAC05EC9D4EAE85BB2DB892E2C9C6862769A8A1B3BDB4165A0DF2609A23D5D65BCD0F1765F11D01932B245CCF8325D4AC7548644E64C4A27347A8898A8400EE01',X'82A76E756D6265727394CF1E4A71CE253E34B9CF24C49B0BDFC7358DCF14B065A60E89DEC3CF0C400B7115D7FADCA6616273656E7490');
CREATE TABLE reports (
	run_id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	verdict TEXT NOT NULL, 
	title TEXT NOT NULL, 
	result BLOB, 
	acceptance TEXT, 
	CONSTRAINT pk_reports PRIMARY KEY (run_id, "key"), 
	CONSTRAINT fk_reports_run_id FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "reports" VALUES(2,'','warn','1 GPU kernel regressed (accepted) · Kernel count changed, 3 → 4',X'28B52FFD608E1015220096B7A12F80276D0333300333708381B67FD868D66B6565DB5A6C374A912D4B2BB506CC40411321A3162ACFBFCE9F4B162B2F0C930094009200BD100B4D4375F66AADE95E734EB4E99F0876A5DB5EFD069C093F55C5A7D22185D09A7A2AE701948AE8BD5A21806247A2142458A0988A60F60BB16A9C31071E48D1AAE22B860CA79B31ADF06FD32CEA7C9EC40039C62F31B2BCAF78DCAB699518FF85FE76D31F2BEC8685A6314465A4F2E9D5409A8EFE512FD7F46377BAA1E94CA70ADF7C7A3FD1ABA7F4A79BCE50C6FB8A6E08904AA846D0E1ABD72290D3E57D7CA729FDE5752A9D5EED594A5285BD9A75D3F31D9FDD00A93326AD2FDF6AFFF66A4D67976E6D3402A1A96560A09681C1C1C201E4F351109508E4948E67AC3ECA2ACA72A1E227A89CEAEF2F14FE28B18A720DA0146ACD2ABEA24A0AABFB51AECA35A580B018EE2B66C50C070A716A2925805E5FC487A84730216135BA67AFC7D39FA6E367FB107AEFE3D2340352B7138435013DE307A5E49411E3C4734A8B1F3B702FE6BD0EADE96B2145AF7EE87AEED5ACCD47604081F7DC1F203B1E63FFBC3A9FA73E2BD5F7AA2331309E7283FF7D19BB8DF083A8C4584A5176FBE24B74EA85F83BC57AED5F6B6502CBF82FE7C7BD1A725AEB9DD04DB6F55D739243E2CEE28A53120432307E443C693132EE7088E39C073EAE313DD397FE06001A8806E318A72047530E0F0F108911B28372B0E54014C421EE5BE28F43A7314CE296168F834E0B7410D69AD394E471E60A630EA431C77C8AE8313AE2AF73B81619E4489C647996038C4E4316E54812E6DA433B1D665C239CE94B1374FDD18F514692C5D29BE01FF85E87E468DA4EF542895B17EF804BBD9083C2178A173F3BAC73BAA2386D618F5B1644898FD3F2DAFB1065ED601C0E80B1A8E12074CA181A911111519082A403600291199A330F1200C340C8929C52C6081431C698502492482490B06482D40321CE0E561E8A212296D9B1B59BF32FEE3E2D5228AA9A8CC45720AA1FFE40570B407BC1004C45DBEEF4E0F9742AF2C69648928BCC1EC759E5E6B90D91A0143840963123DB1C5426425F762F02EDB325F6DC38E1EB82004B6DCECB4BFC2ED423FB06015C9725278CBF19B3970BC0AEB4FC4965E787E38038185065552610ACE2519D587AEB92CA1EC02FF63ED74E004C61AA05862D2B6F4A0E73EC7DC0A2086762A7030326844AEDAACC8D053BFCD8C879852CF726510355D4BA2FCB5E855D157A77D164229F80DC5E82F82389F3C11077CEF93E58E6AE63725D7E7F6E3AC628237C9CAD23C3150AF07E0CE0F1B52C1CF212F27A9E511A2A1DF08A244251131DD3205A4189B258358F438CCBAE9D2967880E1CFCBD479C73EF6537C65A714207CC731B4242CBC24ECB106C589A65BE121ADE7B82EC46F7BC3F1934C6A29D88EA4397891806748716B790DE643700266BAE5DD53451F3A1C7B1ED6563BD58C75B0F2216E39041D1120EC025199B6268FD66129AECF489C7BEA74EE267A172DA7FC2CE333FFE65515A05','{"by":"maintainer","at":"2026-12-29T04:21:18+00:00","reason":"It is faster.","commit":"3fcfb3b43239dd15a4dedc9c45737a8ba565b13a","figures":[["1022fa9784dbac88","gfx90a","scratch",520]]}');
CREATE TABLE repositories (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	installation INTEGER NOT NULL, 
	installed BOOLEAN NOT NULL, 
	private BOOLEAN NOT NULL, 
	default_branch TEXT NOT NULL, 
	clone_url TEXT, 
	confirmed DOUBLE NOT NULL, 
	watched_since DOUBLE NOT NULL, 
	polled DOUBLE, 
	CONSTRAINT pk_repositories PRIMARY KEY (id)
);
INSERT INTO "repositories" VALUES(1000,'org/solver',1001,1,0,'main','http://127.0.0.1:35517/org/solver.git',1.7985180738773882389e+09,1.7985180738773882389e+09,NULL);
CREATE TABLE runs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	repository_id INTEGER NOT NULL, 
	identity TEXT, 
	kind TEXT NOT NULL, 
	task TEXT NOT NULL, 
	pull INTEGER, 
	"commit" TEXT, 
	state TEXT NOT NULL, 
	stage TEXT NOT NULL, 
	superseded BOOLEAN NOT NULL, 
	attempts INTEGER NOT NULL, 
	faults INTEGER NOT NULL, 
	created DOUBLE NOT NULL, 
	due DOUBLE NOT NULL, 
	holder TEXT, 
	note TEXT, 
	problem TEXT, 
	is_push BOOLEAN DEFAULT 0 NOT NULL, subject TEXT, author TEXT, log TEXT, 
	CONSTRAINT fk_runs_repository_id FOREIGN KEY(repository_id) REFERENCES repositories (id) ON DELETE CASCADE, 
	CONSTRAINT uq_runs_repository_id_identity UNIQUE (repository_id, identity)
);
INSERT INTO "runs" VALUES(1,1000,'workflow 1002 1 success','workflow','{"type":"workflow","run":{"id":1002,"event":"push","head_sha":"0000000aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","head_branch":"main","head_repository":{"id":1000,"full_name":"org/solver","default_branch":"main"},"run_attempt":1,"conclusion":"success","html_url":"http://127.0.0.1:35517/org/solver/actions/runs/1002","path":".github/workflows/kernelbot.yml","status":"completed","created_at":"2026-01-01T12:00:00Z","head_commit":{"message":"Change 0","timestamp":"2026-01-01T12:00:00Z","author":{"name":"maintainer"}}}}',NULL,'0000000aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','done','start',0,0,0,1.79851807410032200808e+09,1.79851807750742459296e+09,NULL,NULL,NULL,1,'Change 0','maintainer',NULL);
INSERT INTO "runs" VALUES(2,1000,'workflow 1004 1 success','workflow','{"type":"workflow","run":{"id":1004,"event":"pull_request","head_sha":"3fcfb3b43239dd15a4dedc9c45737a8ba565b13a","head_branch":"change","head_repository":{"id":1000,"full_name":"org/solver","default_branch":"main"},"run_attempt":1,"conclusion":"success","html_url":"http://127.0.0.1:35517/org/solver/actions/runs/1004","path":".github/workflows/kernelbot.yml","status":"completed","created_at":"2026-12-29T04:21:17Z","head_commit":{"message":"Add a work array","timestamp":"2026-12-29T04:21:17Z","author":{"name":"maintainer"}}}}',1,'3fcfb3b43239dd15a4dedc9c45737a8ba565b13a','done','start',0,0,0,1.79851807778049182888e+09,1.79851807868374252317e+09,NULL,NULL,NULL,0,'Add a work array','maintainer',NULL);
INSERT INTO "runs" VALUES(3,1000,'comment 1008','command','{"type":"command","verb":"accept","by":"maintainer","at":"2026-12-29T04:21:18Z","pull":1,"argument":"It is faster."}',NULL,NULL,'done','start',0,0,0,1.79851807887294721597e+09,1.79851807979287242893e+09,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "runs" VALUES(4,1000,'workflow 1009 1 success','workflow','{"type":"workflow","run":{"id":1009,"event":"push","head_sha":"0000001aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","head_branch":"main","head_repository":{"id":1000,"full_name":"org/solver","default_branch":"main"},"run_attempt":1,"conclusion":"success","html_url":"http://127.0.0.1:35517/org/solver/actions/runs/1009","path":".github/workflows/kernelbot.yml","status":"completed","created_at":"2026-01-02T12:00:00Z","head_commit":{"message":"Add a work array (#1)","timestamp":"2026-01-02T12:00:00Z","author":{"name":"contributor"}}}}',NULL,'0000001aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','done','start',0,0,0,1.79851807985032916071e+09,1.79851808053029966353e+09,NULL,NULL,NULL,1,'Add a work array (#1)','contributor',NULL);
INSERT INTO "runs" VALUES(5,1000,'workflow 1011 1 failure','workflow','{"type":"workflow","run":{"id":1011,"event":"push","head_sha":"0000002aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","head_branch":"main","head_repository":{"id":1000,"full_name":"org/solver","default_branch":"main"},"run_attempt":1,"conclusion":"failure","html_url":"http://127.0.0.1:35517/org/solver/actions/runs/1011","path":".github/workflows/kernelbot.yml","status":"completed","created_at":"2026-01-03T12:00:00Z","head_commit":{"message":"Change 2","timestamp":"2026-01-03T12:00:00Z","author":{"name":"maintainer"}}}}',NULL,'0000002aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','failed','start',0,0,0,1.79851808064836168289e+09,1.79851808084514427181e+09,NULL,'The workflow run ended as `failure` with no scan.',NULL,1,'Change 2','maintainer',NULL);
CREATE TABLE steps (
	track INTEGER NOT NULL, 
	point_id INTEGER NOT NULL, 
	kernel TEXT, 
	CONSTRAINT pk_steps PRIMARY KEY (track, point_id), 
	CONSTRAINT fk_steps_point_id FOREIGN KEY(point_id) REFERENCES points (id) ON DELETE CASCADE
);
INSERT INTO "steps" VALUES(2182682099616462009,1,'{"symbol":"__omp_offloading_fe00_20c6e3__QMm_flowPreconstruct_l10","binary":"solver","target":"gfx90a","vgpr":16,"agpr":0,"sgpr":20,"vgpr_spills":0,"sgpr_spills":0,"scratch":0,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":392,"file":null,"line":10,"fingerprint":"bfd74883f081b77a","allocated_vgpr":16,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false}}');
INSERT INTO "steps" VALUES(1490803240542527171,1,'{"symbol":"__omp_offloading_fe00_20c6e3__QMm_flowPadvance_l22","binary":"solver","target":"gfx90a","vgpr":6,"agpr":0,"sgpr":14,"vgpr_spills":0,"sgpr_spills":0,"scratch":0,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":256,"file":null,"line":22,"fingerprint":"d1835991bcafa51e","allocated_vgpr":8,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false}}');
INSERT INTO "steps" VALUES(882718107290303196,1,'{"symbol":"__omp_offloading_fe00_20c6e3__QMm_flowPadvance_l27","binary":"solver","target":"gfx90a","vgpr":14,"agpr":0,"sgpr":24,"vgpr_spills":0,"sgpr_spills":0,"scratch":0,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":280,"file":null,"line":27,"fingerprint":"60cdd4c6ce671247","allocated_vgpr":16,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false}}');
INSERT INTO "steps" VALUES(2182682099616462009,2,'{"symbol":"__omp_offloading_fe00_20c6ce__QMm_flowPreconstruct_l11","binary":"solver","target":"gfx90a","vgpr":30,"agpr":0,"sgpr":25,"vgpr_spills":0,"sgpr_spills":0,"scratch":520,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":784,"file":null,"line":11,"fingerprint":"bbdc68f85b5249d1","allocated_vgpr":32,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false}}');
INSERT INTO "steps" VALUES(2649412956102014349,2,'{"symbol":"__omp_offloading_fe00_20c6ce__QMm_flowPadvance_l29","binary":"solver","target":"gfx90a","vgpr":6,"agpr":0,"sgpr":14,"vgpr_spills":0,"sgpr_spills":0,"scratch":0,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":256,"file":null,"line":29,"fingerprint":"07a0af571b1104bc","allocated_vgpr":8,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false}}');
CREATE INDEX ix_deliveries_received ON deliveries (received);
CREATE INDEX ix_runs_repository_id_commit ON runs (repository_id, "commit");
CREATE INDEX ix_runs_state_id ON runs (state, id);
CREATE INDEX ix_decisions_repository_id_commit ON decisions (repository_id, "commit");
CREATE INDEX ix_steps_point_id ON steps (point_id);
CREATE INDEX ix_steps_gone ON steps (point_id) WHERE kernel IS NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',5);
COMMIT;
