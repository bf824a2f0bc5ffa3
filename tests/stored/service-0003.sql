BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0003');
CREATE TABLE chores (
	name TEXT NOT NULL, 
	begun DOUBLE NOT NULL, 
	CONSTRAINT pk_chores PRIMARY KEY (name)
);
CREATE TABLE commits (
	id INTEGER NOT NULL, 
	repository_id INTEGER NOT NULL, 
	sha TEXT NOT NULL, 
	position INTEGER, 
	committed DOUBLE NOT NULL, 
	subject TEXT NOT NULL, 
	author TEXT, 
	asked DOUBLE, 
	parent TEXT, 
	pull INTEGER, 
	pull_head TEXT, 
	dropped BOOLEAN NOT NULL, 
	CONSTRAINT pk_commits PRIMARY KEY (id), 
	CONSTRAINT fk_commits_repository_id FOREIGN KEY(repository_id) REFERENCES repositories (id) ON DELETE CASCADE, 
	CONSTRAINT uq_commits_repository_id_sha UNIQUE (repository_id, sha)
);
INSERT INTO "commits" VALUES(1,1000,'0000000aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',1767268800000,1767268800.0,'Change 0','maintainer',1.79868441615132212637e+09,NULL,NULL,NULL,0);
INSERT INTO "commits" VALUES(2,1000,'0000002aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',1767441600000,1767441600.0,'Add a work array','contributor',1.79868441895127081876e+09,'0000001aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',1,'ca1ee01510afc7e97016592cda15b9cd8cb11f8d',0);
INSERT INTO "commits" VALUES(3,1000,'0000001aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',NULL,1767355200.0,'Change 1','maintainer',1.79868441896364426608e+09,'0000000aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',NULL,NULL,0);
INSERT INTO "commits" VALUES(4,1000,'0000003aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',1767528000000,1767528000.0,'Change 3','maintainer',1.79868441983643984798e+09,'0000002aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',NULL,NULL,1);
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
INSERT INTO "decisions" VALUES(3,1000,1,'ca1ee01510afc7e97016592cda15b9cd8cb11f8d','accept','maintainer',1798684418.0,'It is faster.');
CREATE TABLE deliveries (
	id TEXT NOT NULL, 
	received DOUBLE NOT NULL, 
	CONSTRAINT pk_deliveries PRIMARY KEY (id)
);
INSERT INTO "deliveries" VALUES('a338ae05-3e44-4990-b844-368e122b6ed8',1.7986844133793632984e+09);
INSERT INTO "deliveries" VALUES('c813e9cc-426c-4d3c-b600-55646d7ab5a8',1.79868441720754861827e+09);
INSERT INTO "deliveries" VALUES('42e80f40-551a-44c6-82b0-f5d6b152374c',1.79868441802083396914e+09);
INSERT INTO "deliveries" VALUES('93608e3a-892d-4b4d-8d2d-d53c2796de73',1.79868441865726137168e+09);
INSERT INTO "deliveries" VALUES('41370a3e-831c-43fa-9b7d-f09baf3a9c46',1.79868441955267548562e+09);
INSERT INTO "deliveries" VALUES('35707a8f-abd4-4818-8653-6e97ec3b92b6',1.79868442029742550856e+09);
CREATE TABLE details (
	point_id INTEGER NOT NULL, 
	author TEXT, 
	images TEXT NOT NULL, 
	settings TEXT, 
	CONSTRAINT pk_details PRIMARY KEY (point_id), 
	CONSTRAINT fk_details_point_id FOREIGN KEY(point_id) REFERENCES points (id) ON DELETE CASCADE
);
INSERT INTO "details" VALUES(1,'maintainer','[["solver","gfx90a",3,3]]','{}');
INSERT INTO "details" VALUES(2,'contributor','[["solver","gfx90a",4,4]]','{}');
CREATE TABLE dropped_points (
	commit_id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	settings TEXT, 
	snapshot BLOB NOT NULL, 
	CONSTRAINT pk_dropped_points PRIMARY KEY (commit_id, "key"), 
	CONSTRAINT fk_dropped_points_commit_id FOREIGN KEY(commit_id) REFERENCES commits (id) ON DELETE CASCADE
);
INSERT INTO "dropped_points" VALUES(4,'','{}',X'28B52FFD602D079D1200D6A265225069F4085075B59D7C121BA0D966F7EC285C08006223EC7B80DD914F252133D1610D5B005B005C00CC214837CE9111F2F4A6992E82A6738BD016F677A5D1E95FC5D805B1108C356A0596C416D3B021117050100BB158073923FD9E0E8E647F07C9916982FDF61841F3ADDAEFC927DDB64FE5681D086D69C767199955AB6D65E867B38E4D9D9BB68DC795BA1721960B90427F5EE57F1E23EA10465721BC2A596D3F72A655CBC842A171B66D6DE7B92EB4F5C9400B741DDEF2BBB18AF160349E2164B9AB4FFA4AE57CFD8A5AC6DCF5933C41364898DE38A8E0C0B944270F0955362439CF4E3684F159B5108A1A4EC8C919ABF45AA1572503AC6D24CD771A3F139C822299386172B02BBFE9CE8AC2AC056912CBA25060C3C8F8D1B72391D5B665F455EE926CDB1E9B556C9168DB0C91BA864BDB85273992DE9BAB02000F7749B67D227E6715434E45C19692F44B9E02C287240A4316A650D65A4BAF016EF8316BB118482C0B32A658EAC1783CA0F9716AE8665DC59CE1F83CAD63AB4BDC347C2F4D4A9F272576D7FD75D523E27EDCF9553A9F75B4A50145A8312953084D40321367195507B0222192AB0712A0E40C4A310C81011943058A19F13BC2A9A960C2D801D72664799CA55AA5B34A15F83427022A2413E354AAC239EF5D1D882A9A03864C3B41BE16D696167212D96011123D149527A18D434D32F61343CFEFC02D4F739235B2EBEC44027A21BBAFEA091CB2987A207214F6497A73B204127F726AE49565F4FF4FB382A76BB677A38532823C4FF3BBBA071ED860DBDFDB4BA9B60C73D0ACE6FF138E1937B53CD4F25F024CA801');
CREATE TABLE outcomes (
	point_id INTEGER NOT NULL, 
	verdict TEXT NOT NULL, 
	title TEXT NOT NULL, 
	harm TEXT, acceptances TEXT, stale BOOLEAN DEFAULT 1 NOT NULL, 
	CONSTRAINT pk_outcomes PRIMARY KEY (point_id), 
	CONSTRAINT fk_outcomes_point_id FOREIGN KEY(point_id) REFERENCES points (id) ON DELETE CASCADE
);
INSERT INTO "outcomes" VALUES(2,'fail','1 GPU kernel regressed · Kernel count changed, 3 → 4','{"kernels":1,"worst":[{"track":724952247604840999,"base":{"symbol":"__omp_offloading_fe00_20c6e3__QMm_flowPreconstruct_l10","binary":"solver","target":"gfx90a","vgpr":16,"agpr":0,"sgpr":20,"vgpr_spills":0,"sgpr_spills":0,"scratch":0,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":392,"file":null,"line":10,"fingerprint":"bfd74883f081b77a","allocated_vgpr":16,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false},"tree_fingerprint":"bfd74883f081b77a","launches":[{"workgroup":256,"groups":0,"lds":0,"source":"default","maps":{"variables":2,"to_device":2,"from_device":2}}]},"head":{"symbol":"__omp_offloading_fe00_20c6ce__QMm_flowPreconstruct_l11","binary":"solver","target":"gfx90a","vgpr":30,"agpr":0,"sgpr":25,"vgpr_spills":0,"sgpr_spills":0,"scratch":520,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":784,"file":null,"line":11,"fingerprint":"bbdc68f85b5249d1","allocated_vgpr":32,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false},"tree_fingerprint":"bbdc68f85b5249d1","launches":[{"workgroup":256,"groups":0,"lds":0,"source":"default","maps":{"variables":3,"to_device":3,"from_device":3}}]},"breaches":["scratch"]}]}','[{"pull":1,"run":2,"by":"maintainer","at":"2026-12-31T02:33:38+00:00","reason":"It is faster."}]',0);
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
INSERT INTO "points" VALUES(1,1000,'','0000000aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',1767268800000,1767268800.0,1.79868441638213968272e+09,'Change 0',X'28B52FFD602D079D1200D6A265225069F4085075B59D7C121BA0D966F7EC285C08006223EC7B80DD914F252133D1610D5B005B005C00CC214837CE9111F2F4A6992E82A6738BD016F677A5D1E95FC5D805B1108C356A0596C416D3B021117050100BB158073923FD9E0E8E647F07C9916982FDF61841F3ADDAEFC927DDB64FE5681D086D69C767199955AB6D65E867B38E4D9D9BB68DC795BA1721960B90427F5EE57F1E23EA10465721BC2A596D3F72A655CBC842A171B66D6DE7B92EB4F5C9400B741DDEF2BBB18AF160349E2164B9AB4FFA4AE57CFD8A5AC6DCF5933C41364898DE38A8E0C0B944270F0955362439CF4E3684F159B5108A1A4EC8C919ABF45AA1572503AC6D24CD771A3F139C822299386172B02BBFE9CE8AC2AC056912CBA25060C3C8F8D1B72391D5B665F455EE926CDB1E9B556C9168DB0C91BA864BDB85273992DE9BAB02000F7749B67D227E6715434E45C19692F44B9E02C287240A4316A650D65A4BAF016EF8316BB118482C0B32A658EAC1783CA0F9716AE8665DC59CE1F83CAD63AB4BDC347C2F4D4A9F272576D7FD75D523E27EDCF9553A9F75B4A50145A8312953084D40321367195507B0222192AB0712A0E40C4A310C81011943058A19F13BC2A9A960C2D801D72664799CA55AA5B34A15F83427022A2413E354AAC239EF5D1D882A9A03864C3B41BE16D696167212D96011123D149527A18D434D32F61343CFEFC02D4F739235B2EBEC44027A21BBAFEA091CB2987A207214F6497A73B204127F726AE49565F4FF4FB382A76BB677A38532823C4FF3BBBA071ED860DBDFDB4BA9B60C73D0ACE6FF138E1937B53CD4F25F024CA801',X'82A76E756D6265727393CF0A0F8C3A6D9B8A27CF3B5A7C57D62DF17ACF3F86FC645DE62C45A6616273656E7490');
INSERT INTO "points" VALUES(2,1000,'','0000002aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',1767441600000,1767441600.0,1.79868441923072051999e+09,'Add a work array',X'28B52FFD60A4091D140036256C232089AA0E034B7F62D3D8BEA58C21242499C0230743680FD7FF4FD030E30475002401D06200600060000406EF356420D21E8234F4222A23D70941F54D527DEF07EEB16D5F4A466DBF126F0EECD01AB42EC0AAC69E8E0B49800171600787196895946D8621A23CA181B27C7AE0B6A79CA40ABF6E9B312B7577C5E5E98E0377AAA5652A9F2FE67E59B215BA2390F2544158BF9A9A0CB92F205FEA4129316DC438BF90B6B82BE0650BA79CA8B734EA0BE12F2471B753C4F83A234E0214DDFD7664F936DC677DA40675C76C6A7BF1957824169625C6E6BBB0B297A215B6759464DD69F335A4CC885C805027F4A4F0525571873B75694B5564F9D18E512ABE1EA5A963951EADF256B013FA8B599AFB54551B2D6C4578090AC36084AF96B8BFD897619D93BFCEA2A3B4E5591AA861607C1E2AED643BA28CB93795F36BCE8ABAF794D097D220DC5B4152AF63E3DE08008F392BEAAE98D8465F095A5B6B0C43288D21182546883009D234A7D9C210C38739CE92342C2A0963AC818F8230F630C40231C208C4690A63D623F17848D5425F8964747CF57E25F361699971C7EFAC18EA086D552905A415CFD76DEFD763E256CCC9014FA861B113CC8CCC8CC45966D401B022199223371200941889310C01C33118878C34C2EF080E424413D01E1949B04155D15EA741B65A06308162B7D916DD487B7352022172710C557F9652411BA5D6EDADFCA834E8616AF3D353710718A21E52E99CDF1AC6890809AD1B31EE119619ED675E62C4381D79C2FD401D214B7C1C0F1B01F5B9DFB9476AB4507AB72A7BD0BEC5BC092431C790B51E28B906DD58ADA44836887CDA62C8EA1E2C5F03D62E1A69D5D9AD71E0A2FEC30D260753A8C8039B5AF07E247DC888A7906BB5F94B186435',X'82A76E756D6265727394CF0A0F8C3A6D9B8A27CF0474A8579EAD46CBCF3B5A7C57D62DF17ACF3F86FC645DE62C45A6616273656E7490');
CREATE TABLE reports (
	run_id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	verdict TEXT NOT NULL, 
	title TEXT NOT NULL, 
	result BLOB, 
	acceptance TEXT, gpu_time TEXT, 
	CONSTRAINT pk_reports PRIMARY KEY (run_id, "key"), 
	CONSTRAINT fk_reports_run_id FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "reports" VALUES(2,'','warn','1 GPU kernel regressed (accepted) · Kernel count changed, 3 → 4',X'28B52FFD6085169D2800D6FEB32F80276D0333300333708381B66DFC68D66BA545DA5A6C374A925A96566A0D9881822642464D448A7F9D3F972C565E18A400A700A60009AC8158F058EF4F92D95BD990C3F02FF5EECD0CB1E070442533E71C662665351D7E89683536C58CDFC05359882EF83376B4109C5B3FA33CF0A880CD8C1502AC76284B418205AB2DC96F57B7CBE9D61C80A235E982BF18AE57F5DA49FDABE32CA884DEC410B5B53F35DC585FF196194F1AADFD1A7D65871F5267C682C3369A11CE08316B240EC37E8919E2F0DB7E98E1F09D15F5277FD64F3063191B6287AF47585FC18C8FE21AFAD12807D796E61787BA39C5B57FD72E25ADB37A974ED977FEF4D5678CA8E4ED8F568A1982283BD6B7B592B13FD69EF161C6EDC669A28EF8F1B86687E53F2D99E1B31BE4A4EF564A7D65E61CBE3D55DA403804825BCCC060310383838583A825B4A2191144199FBE76BD749774E362C14FCC28D7D75F2CFB30DA255D1A6029507A177C059D965DF5A54B17E296020263A8AF90D4321CAC04596C2D01B3F6027E345BF2840BC5837FDBA994BD2C8F631A84304CB240E8E158A9FAD16CEE6810FB1E320E37F86CAA72A709EF6B9FC7A9670384D24A1929FBDA6199B56676700E572A5230E38F6A5F66ECE42330A0C07BC81FBC1DAFB5871E9510441F35D1F7E83335585B5DC6146F37182F2DDECA7FB0BF7AADA87D3FC53BABFAAE6D4AB22F9AD1DA38D12ADDA61EFC6956CC105F2B482BF595A262C246F8EFDE469414D59CC0CEA5E8430672EE71067A13001A880669902539DC72783F7802A1B7C37234E6481648BEBDF1314B900479A734D4FEB8A65110C6C1E370CE31FE24CDB9C72D0AD4AD97D61C896B0EF914B021ECC663188BF8FA200872200E36C9A13C0A033107878F4B98E5509486B8F74663A2F5E1A397D9219F8EB515CCE82BAB861EB2C3961992CFAAE5FBAF975983EA9764FBB554B277FE5445B5DF7C08A33451767A95FF816776500E87A98AD62851E9E21DE8895972507480EEA821296488CC8C8888480B52907470021119223A0F1220A34448921C8414318A184524149140229140242291A0CD03A34185A1351D4C3ED1A0C580B071AF4CAD6200F5951431F78BCC654C871BB5665AAD66252218026373B1B757F989F818757E51BA6903547A5B46AB641A450A1EEE3A16171F6F61DE6D838E071139E1D3B0EE03A7F5C375951940580E080CEA71A047A0042862793EC76A6336B29646E5BFCB18D6055BD17EB56188D287BCECAFBCB077CBC1EE80D36154B56036EA0A02DCEAE2150E807C30257BE6DB227BF20D57AE040C78146654F32BDBA5CC839039CB461E4E505641C5260D7ED264BCAFF467C7718764D333006BE4A723E708F40B19D8ADE04AD6D118F00FC2898609AE8D5ED562D25B49E68566FC60C7B99109132523096BAE21498F205D7CDEF45800A57FF0EBC61E3C3BC3E10D67E161B8AF282C34065579E9FF840EC0228A16E64B70971A5F4D6C6FE1B9272B9CF782A04F04AACD4CE1980913A8678AE6901256964052626006084C17A85618436D2BF50F8650060024BE10B9C4423148E6FF57E21372008FEBB0CB40ABB207420F233FB4BB922BED26FB7047252AD5532B05AB200C15A96D05FAFDC08398F662234181E304E870764CF5AAAC690F1614DD6D0C916B0C4B0D45D130D9EAAA5E80EB9F54170889CFE8E4BBEFDE06151BEC3722695E2F7DD51EB2CC5BEA82A441C5C12A44DF5554BDE8774A93730B8BDAD95FA64DDE7A1E7866681CD863A5945B4743DEF0DF92FE3619976228FB95090AFDE8950F829B560BB7079543FB1336CF7CF997F96915','{"by":"maintainer","at":"2026-12-31T02:33:38+00:00","reason":"It is faster.","commit":"ca1ee01510afc7e97016592cda15b9cd8cb11f8d","figures":[["1022fa9784dbac88","gfx90a","scratch",520]]}',NULL);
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
	polled DOUBLE, tip TEXT, 
	CONSTRAINT pk_repositories PRIMARY KEY (id)
);
INSERT INTO "repositories" VALUES(1000,'org/solver',1001,1,0,'main','http://127.0.0.1:33037/org/solver.git',1.79868441319803643225e+09,1.79868441319803643225e+09,1.79868442043334293362e+09,'0000002aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa');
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
INSERT INTO "runs" VALUES(1,1000,'workflow 1002 1 success','workflow','{"type":"workflow","run":{"id":1002,"event":"push","head_sha":"0000000aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","head_branch":"main","head_repository":{"id":1000,"full_name":"org/solver","default_branch":"main"},"path":".github/workflows/kernelbot.yml","run_attempt":1,"conclusion":"success","html_url":"http://127.0.0.1:33037/org/solver/actions/runs/1002","status":"completed","created_at":"2026-01-01T12:00:00Z","head_commit":{"message":"Change 0","timestamp":"2026-01-01T12:00:00Z","author":{"name":"maintainer"}}}}',NULL,'0000000aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','done','start',0,0,0,1.79868441339833784109e+09,1.7986844167319014072e+09,NULL,NULL,NULL,1,'Change 0','maintainer',NULL);
INSERT INTO "runs" VALUES(2,1000,'workflow 1004 1 success','workflow','{"type":"workflow","run":{"id":1004,"event":"pull_request","head_sha":"ca1ee01510afc7e97016592cda15b9cd8cb11f8d","head_branch":"change","head_repository":{"id":1000,"full_name":"org/solver","default_branch":"main"},"path":".github/workflows/kernelbot.yml","run_attempt":1,"conclusion":"success","html_url":"http://127.0.0.1:33037/org/solver/actions/runs/1004","status":"completed","created_at":"2026-12-31T02:33:37Z","head_commit":{"message":"Add a work array","timestamp":"2026-12-31T02:33:37Z","author":{"name":"maintainer"}}}}',1,'ca1ee01510afc7e97016592cda15b9cd8cb11f8d','done','start',0,0,0,1.79868441720874214177e+09,1.79868441796619892123e+09,NULL,NULL,NULL,0,'Add a work array','maintainer',NULL);
INSERT INTO "runs" VALUES(3,1000,'comment 1008','command','{"type":"command","verb":"accept","by":"maintainer","at":"2026-12-31T02:33:38Z","pull":1,"argument":"It is faster."}',NULL,NULL,'done','start',0,0,0,1.79868441802211499217e+09,1.79868441856605482099e+09,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "runs" VALUES(4,1000,'workflow 1009 1 success','workflow','{"type":"workflow","run":{"id":1009,"event":"push","head_sha":"0000002aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","head_branch":"main","head_repository":{"id":1000,"full_name":"org/solver","default_branch":"main"},"path":".github/workflows/kernelbot.yml","run_attempt":1,"conclusion":"success","html_url":"http://127.0.0.1:33037/org/solver/actions/runs/1009","status":"completed","created_at":"2026-01-03T12:00:00Z","head_commit":{"message":"Add a work array","timestamp":"2026-01-03T12:00:00Z","author":{"name":"contributor"}}}}',NULL,'0000002aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','done','start',0,0,0,1.79868441866249704355e+09,1.79868441949801206587e+09,NULL,NULL,NULL,1,'Add a work array','contributor',NULL);
INSERT INTO "runs" VALUES(5,1000,'workflow 1011 1 success','workflow','{"type":"workflow","run":{"id":1011,"event":"push","head_sha":"0000003aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","head_branch":"main","head_repository":{"id":1000,"full_name":"org/solver","default_branch":"main"},"path":".github/workflows/kernelbot.yml","run_attempt":1,"conclusion":"success","html_url":"http://127.0.0.1:33037/org/solver/actions/runs/1011","status":"completed","created_at":"2026-01-04T12:00:00Z","head_commit":{"message":"Change 3","timestamp":"2026-01-04T12:00:00Z","author":{"name":"maintainer"}}}}',NULL,'0000003aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','done','start',0,0,0,1.79868441955378198624e+09,1.79868442024933910365e+09,NULL,NULL,NULL,1,'Change 3','maintainer',NULL);
CREATE TABLE standings (
	point_id INTEGER NOT NULL, 
	regressions TEXT NOT NULL, 
	CONSTRAINT pk_standings PRIMARY KEY (point_id), 
	CONSTRAINT fk_standings_point_id FOREIGN KEY(point_id) REFERENCES points (id) ON DELETE CASCADE
);
INSERT INTO "standings" VALUES(2,'[{"commits":["0000002aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"],"harm":0.126953125,"kernels":1,"worst":[{"track":724952247604840999,"base":{"symbol":"__omp_offloading_fe00_20c6e3__QMm_flowPreconstruct_l10","binary":"solver","target":"gfx90a","vgpr":16,"agpr":0,"sgpr":20,"vgpr_spills":0,"sgpr_spills":0,"scratch":0,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":392,"file":null,"line":10,"fingerprint":"bfd74883f081b77a","allocated_vgpr":16,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false},"tree_fingerprint":"bfd74883f081b77a","launches":[{"workgroup":256,"groups":0,"lds":0,"source":"default","maps":{"variables":2,"to_device":2,"from_device":2}}]},"head":{"symbol":"__omp_offloading_fe00_20c6ce__QMm_flowPreconstruct_l11","binary":"solver","target":"gfx90a","vgpr":30,"agpr":0,"sgpr":25,"vgpr_spills":0,"sgpr_spills":0,"scratch":520,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":784,"file":null,"line":11,"fingerprint":"bbdc68f85b5249d1","allocated_vgpr":32,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false},"tree_fingerprint":"bbdc68f85b5249d1","launches":[{"workgroup":256,"groups":0,"lds":0,"source":"default","maps":{"variables":3,"to_device":3,"from_device":3}}]},"breaches":["scratch"]}]}]');
CREATE TABLE steps (
	track INTEGER NOT NULL, 
	point_id INTEGER NOT NULL, 
	kernel TEXT, 
	CONSTRAINT pk_steps PRIMARY KEY (track, point_id), 
	CONSTRAINT fk_steps_point_id FOREIGN KEY(point_id) REFERENCES points (id) ON DELETE CASCADE
);
INSERT INTO "steps" VALUES(724952247604840999,1,'{"symbol":"__omp_offloading_fe00_20c6e3__QMm_flowPreconstruct_l10","binary":"solver","target":"gfx90a","vgpr":16,"agpr":0,"sgpr":20,"vgpr_spills":0,"sgpr_spills":0,"scratch":0,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":392,"file":null,"line":10,"fingerprint":"bfd74883f081b77a","allocated_vgpr":16,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false},"tree_fingerprint":"bfd74883f081b77a","launches":[{"workgroup":256,"groups":0,"lds":0,"source":"default","maps":{"variables":2,"to_device":2,"from_device":2}}]}');
INSERT INTO "steps" VALUES(4276867512839041402,1,'{"symbol":"__omp_offloading_fe00_20c6e3__QMm_flowPadvance_l22","binary":"solver","target":"gfx90a","vgpr":6,"agpr":0,"sgpr":14,"vgpr_spills":0,"sgpr_spills":0,"scratch":0,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":256,"file":null,"line":22,"fingerprint":"d1835991bcafa51e","allocated_vgpr":8,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false},"tree_fingerprint":"d1835991bcafa51e","launches":[{"workgroup":256,"groups":0,"lds":0,"source":"default","maps":{"variables":1,"to_device":1,"from_device":1}}]}');
INSERT INTO "steps" VALUES(4577623579270982725,1,'{"symbol":"__omp_offloading_fe00_20c6e3__QMm_flowPadvance_l27","binary":"solver","target":"gfx90a","vgpr":14,"agpr":0,"sgpr":24,"vgpr_spills":0,"sgpr_spills":0,"scratch":0,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":280,"file":null,"line":27,"fingerprint":"60cdd4c6ce671247","allocated_vgpr":16,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false},"tree_fingerprint":"60cdd4c6ce671247","launches":[{"workgroup":256,"groups":0,"lds":0,"source":"default","maps":{"variables":2,"to_device":2,"from_device":2}}]}');
INSERT INTO "steps" VALUES(724952247604840999,2,'{"symbol":"__omp_offloading_fe00_20c6ce__QMm_flowPreconstruct_l11","binary":"solver","target":"gfx90a","vgpr":30,"agpr":0,"sgpr":25,"vgpr_spills":0,"sgpr_spills":0,"scratch":520,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":784,"file":null,"line":11,"fingerprint":"bbdc68f85b5249d1","allocated_vgpr":32,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false},"tree_fingerprint":"bbdc68f85b5249d1","launches":[{"workgroup":256,"groups":0,"lds":0,"source":"default","maps":{"variables":3,"to_device":3,"from_device":3}}]}');
INSERT INTO "steps" VALUES(321066567727924939,2,'{"symbol":"__omp_offloading_fe00_20c6ce__QMm_flowPadvance_l29","binary":"solver","target":"gfx90a","vgpr":6,"agpr":0,"sgpr":14,"vgpr_spills":0,"sgpr_spills":0,"scratch":0,"lds":0,"dynamic_stack":false,"occupancy":8,"code_size":256,"file":null,"line":29,"fingerprint":"07a0af571b1104bc","allocated_vgpr":8,"wave_size":64,"max_workgroup":256,"execution_mode":"spmd","hidden_arguments":{"hostcall":false,"heap":false},"tree_fingerprint":"07a0af571b1104bc","launches":[{"workgroup":256,"groups":0,"lds":0,"source":"default","maps":{"variables":1,"to_device":1,"from_device":1}}]}');
CREATE INDEX ix_deliveries_received ON deliveries (received);
CREATE INDEX ix_runs_repository_id_commit ON runs (repository_id, "commit");
CREATE INDEX ix_runs_state_id ON runs (state, id);
CREATE INDEX ix_decisions_repository_id_commit ON decisions (repository_id, "commit");
CREATE INDEX ix_steps_point_id ON steps (point_id);
CREATE INDEX ix_steps_gone ON steps (point_id) WHERE kernel IS NULL;
CREATE INDEX ix_commits_repository_id_pull ON commits (repository_id, pull);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',6);
COMMIT;
