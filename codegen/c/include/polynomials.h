// Written by tools/polynomials.py.

INLINE T exp_polynomial_f32xN(T x) {
  T p = splat_T(0.0013858138117939234);
  p = fma_T(p, x, splat_T(0.00836669746786356));
  p = fma_T(p, x, splat_T(0.041667599231004715));
  p = fma_T(p, x, splat_T(0.16666541993618011));
  p = fma_T(p, x, splat_T(0.4999999701976776));
  return p;
}

INLINE T log_polynomial_f32xN(T x) {
  T p = splat_T(0.2963077425956726);
  p = fma_T(p, x, splat_T(0.39988186955451965));
  return p;
}

INLINE T log_precise_polynomial_f32xN(T x) {
  T p = splat_T(0.2342706322669983);
  p = fma_T(p, x, splat_T(0.2854672968387604));
  p = fma_T(p, x, splat_T(0.40000155568122864));
  return p;
}

INLINE T sin_polynomial_f32xN(T x) {
  T p = splat_T(2.601603910079575e-06);
  p = fma_T(p, x, splat_T(-0.00019807746866717935));
  p = fma_T(p, x, splat_T(0.008333041332662106));
  p = fma_T(p, x, splat_T(-0.16666658222675323));
  return p;
}

INLINE T tan_polynomial_f32xN(T x) {
  T p = splat_T(0.009602311067283154);
  p = fma_T(p, x, splat_T(0.0027595728170126677));
  p = fma_T(p, x, splat_T(0.024650800973176956));
  p = fma_T(p, x, splat_T(0.05335052311420441));
  p = fma_T(p, x, splat_T(0.1333952397108078));
  p = fma_T(p, x, splat_T(0.33333128690719604));
  return p;
}

INLINE T arcsin_polynomial_f32xN(T x) {
  T p = splat_T(0.042095039039850235);
  p = fma_T(p, x, splat_T(0.024220509454607964));
  p = fma_T(p, x, splat_T(0.04546250030398369));
  p = fma_T(p, x, splat_T(0.07495353370904922));
  p = fma_T(p, x, splat_T(0.16666752099990845));
  return p;
}

INLINE T arctan_polynomial_f32xN(T x) {
  T square = x * x;
  T odd = splat_T(0.0028423243202269077);
  odd = fma_T(odd, square, splat_T(0.04269874095916748));
  odd = fma_T(odd, square, splat_T(0.1064559817314148));
  odd = fma_T(odd, square, splat_T(0.19993145763874054));
  T even = splat_T(-0.016053270548582077);
  even = fma_T(even, square, splat_T(-0.07508683204650879));
  even = fma_T(even, square, splat_T(-0.14205896854400635));
  return fma_T(fma_T(even, x, odd), x, splat_T(-0.33333125710487366));
}

INLINE T erf_near_polynomial_f32xN(T x) {
  T square = x * x;
  T odd = splat_T(-0.0008018855005502701);
  odd = fma_T(odd, square, splat_T(-0.02685432881116867));
  odd = fma_T(odd, square, splat_T(-0.3761262595653534));
  T even = splat_T(7.882497448008507e-05);
  even = fma_T(even, square, splat_T(0.005189312156289816));
  even = fma_T(even, square, splat_T(0.11283597350120544));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.12837916612625122));
}

INLINE T erf_far_polynomial_f32xN(T x) {
  T square = x * x;
  T odd = splat_T(-0.00037846851046197116);
  odd = fma_T(odd, square, splat_T(-0.013031802140176296));
  odd = fma_T(odd, square, splat_T(-0.07859481126070023));
  odd = fma_T(odd, square, splat_T(-0.27320700883865356));
  T even = splat_T(0.0032296215649694204);
  even = fma_T(even, square, splat_T(0.03551657497882843));
  even = fma_T(even, square, splat_T(0.15427857637405396));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.4275835454463959));
}

INLINE T erfc_polynomial_f32xN(T x) {
  T square = x * x;
  T odd = splat_T(0.0067113665863871574);
  odd = fma_T(odd, square, splat_T(0.036372650414705276));
  odd = fma_T(odd, square, splat_T(0.09385716915130615));
  odd = fma_T(odd, square, splat_T(0.06808934360742569));
  odd = fma_T(odd, square, splat_T(-0.13962095975875854));
  T even = splat_T(0.0007843388011679053);
  even = fma_T(even, square, splat_T(-0.016204610466957092));
  even = fma_T(even, square, splat_T(-0.06654565036296844));
  even = fma_T(even, square, splat_T(-0.10099708288908005));
  even = fma_T(even, square, splat_T(0.015377421863377094));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.2329951375722885));
}

INLINE T gammaln_one_polynomial_f32xN(T x) {
  T square = x * x;
  T odd = splat_T(0.17807257175445557);
  odd = fma_T(odd, square, splat_T(0.06645017117261887));
  odd = fma_T(odd, square, splat_T(0.13081184029579163));
  odd = fma_T(odd, square, splat_T(0.16916532814502716));
  odd = fma_T(odd, square, splat_T(0.27059292793273926));
  odd = fma_T(odd, square, splat_T(0.8224669098854065));
  T even = splat_T(-0.14806483685970306);
  even = fma_T(even, square, splat_T(-0.07263648509979248));
  even = fma_T(even, square, splat_T(-0.11257848888635635));
  even = fma_T(even, square, splat_T(-0.14416663348674774));
  even = fma_T(even, square, splat_T(-0.20736847817897797));
  even = fma_T(even, square, splat_T(-0.4006861448287964));
  return fma_T(fma_T(even, x, odd), x, splat_T(-0.5772156715393066));
}

INLINE T gammaln_two_polynomial_f32xN(T x) {
  T square = x * x;
  T odd = splat_T(0.0005701855989173055);
  odd = fma_T(odd, square, splat_T(0.0028788973577320576));
  odd = fma_T(odd, square, splat_T(0.020581621676683426));
  odd = fma_T(odd, square, splat_T(0.32246702909469604));
  T even = splat_T(-0.00026633762172423303);
  even = fma_T(even, square, splat_T(-0.0011795943137258291));
  even = fma_T(even, square, splat_T(-0.007387154269963503));
  even = fma_T(even, square, splat_T(-0.06735223531723022));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.42278432846069336));
}

INLINE T stirling_polynomial_f32xN(T x) {
  T p = splat_T(-0.0027603055350482464);
  p = fma_T(p, x, splat_T(0.08333325386047363));
  return p;
}

INLINE T exp_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(2.5057618986690134e-08);
  odd = fma_T(odd, square, splat_T(2.7557395159371103e-06));
  odd = fma_T(odd, square, splat_T(0.00019841269733206289));
  odd = fma_T(odd, square, splat_T(0.008333333333382806));
  odd = fma_T(odd, square, splat_T(0.166666666666666));
  T even = splat_T(2.7626298348099336e-07);
  even = fma_T(even, square, splat_T(2.4801504521329715e-05));
  even = fma_T(even, square, splat_T(0.001388888893231792));
  even = fma_T(even, square, splat_T(0.04166666666657376));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.5000000000000006));
}

INLINE T log_polynomial_f64xN(T x) {
  T p = splat_T(0.14733428564379694);
  p = fma_T(p, x, splat_T(0.15320760228793887));
  p = fma_T(p, x, splat_T(0.18183279251088366));
  p = fma_T(p, x, splat_T(0.22222204637598394));
  p = fma_T(p, x, splat_T(0.2857142867541032));
  p = fma_T(p, x, splat_T(0.3999999999976969));
  return p;
}

INLINE T log_precise_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(0.13256259317157543);
  odd = fma_T(odd, square, splat_T(0.18181783749295324));
  odd = fma_T(odd, square, splat_T(0.2857142857004943));
  T even = splat_T(0.1320115997484892);
  even = fma_T(even, square, splat_T(0.1538678330011212));
  even = fma_T(even, square, splat_T(0.2222222252778535));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.4000000000000238));
}

INLINE T sin_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(2.7188480405190065e-15);
  odd = fma_T(odd, square, splat_T(1.6058931257943917e-10));
  odd = fma_T(odd, square, splat_T(2.7557319209305494e-06));
  odd = fma_T(odd, square, splat_T(0.008333333333333165));
  T even = splat_T(-7.642771090809264e-13);
  even = fma_T(even, square, splat_T(-2.505210670504557e-08));
  even = fma_T(even, square, splat_T(-0.00019841269841198495));
  return fma_T(fma_T(even, x, odd), x, splat_T(-0.16666666666666666));
}

INLINE T tan_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(2.1979075777180863e-05);
  odd = fma_T(odd, square, splat_T(9.813725876343887e-05));
  odd = fma_T(odd, square, splat_T(0.00014330106873154634));
  odd = fma_T(odd, square, splat_T(0.0005961937410684186));
  odd = fma_T(odd, square, splat_T(0.0035923339044556155));
  odd = fma_T(odd, square, splat_T(0.02186948996850207));
  odd = fma_T(odd, square, splat_T(0.13333333333447084));
  T even = splat_T(-4.954065967749708e-05);
  even = fma_T(even, square, splat_T(-3.588551635500701e-05));
  even = fma_T(even, square, splat_T(0.00021907180118590206));
  even = fma_T(even, square, splat_T(0.0014544877478014529));
  even = fma_T(even, square, splat_T(0.00886321415224627));
  even = fma_T(even, square, splat_T(0.05396825391146525));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.3333333333333253));
}

INLINE T arcsin_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(0.03181100662565914);
  odd = fma_T(odd, square, splat_T(0.019431898594213064));
  odd = fma_T(odd, square, splat_T(0.01216094246176478));
  odd = fma_T(odd, square, splat_T(0.017359577557206164));
  odd = fma_T(odd, square, splat_T(0.030381958801604388));
  odd = fma_T(odd, square, splat_T(0.0750000000032899));
  T even = splat_T(-0.016074692852579425);
  even = fma_T(even, square, splat_T(0.006563512384336708));
  even = fma_T(even, square, splat_T(0.013886497554714806));
  even = fma_T(even, square, splat_T(0.022371766360186462));
  even = fma_T(even, square, splat_T(0.04464285683594077));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.16666666666665433));
}

INLINE T arctan_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(0.00021751064751632688);
  odd = fma_T(odd, square, splat_T(0.003791130123197418));
  odd = fma_T(odd, square, splat_T(0.016821015277806606));
  odd = fma_T(odd, square, splat_T(0.033951112437665576));
  odd = fma_T(odd, square, splat_T(0.04670953264505568));
  odd = fma_T(odd, square, splat_T(0.05877043387733841));
  odd = fma_T(odd, square, splat_T(0.07692205748018947));
  odd = fma_T(odd, square, splat_T(0.11111110632591885));
  odd = fma_T(odd, square, splat_T(0.19999999999717802));
  T even = splat_T(-1.9680129489257683e-05);
  even = fma_T(even, square, splat_T(-0.001139880373336266));
  even = fma_T(even, square, splat_T(-0.009065889180018558));
  even = fma_T(even, square, splat_T(-0.02567161240524939));
  even = fma_T(even, square, splat_T(-0.04085898396250834));
  even = fma_T(even, square, splat_T(-0.05238211527060049));
  even = fma_T(even, square, splat_T(-0.06665809278689919));
  even = fma_T(even, square, splat_T(-0.09090900527788086));
  even = fma_T(even, square, splat_T(-0.14285714269511987));
  return fma_T(fma_T(even, x, odd), x, splat_T(-0.33333333333331583));
}

INLINE T erf_near_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(-7.798543850549947e-10);
  odd = fma_T(odd, square, splat_T(-1.6208829856810202e-07));
  odd = fma_T(odd, square, splat_T(-1.4924740785377576e-05));
  odd = fma_T(odd, square, splat_T(-0.0008548325982543225));
  odd = fma_T(odd, square, splat_T(-0.026866170643256995));
  odd = fma_T(odd, square, splat_T(-0.37612638903183543));
  T even = splat_T(1.3721520406351094e-08);
  even = fma_T(even, square, splat_T(1.6447471190594618e-06));
  even = fma_T(even, square, splat_T(0.00012055295112667001));
  even = fma_T(even, square, splat_T(0.005223977607269946));
  even = fma_T(even, square, splat_T(0.1128379167094513));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.12837916709551256));
}

INLINE T erf_far_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(-3.803053565337151e-11);
  odd = fma_T(odd, square, splat_T(-6.02484511392236e-09));
  odd = fma_T(odd, square, splat_T(-2.3654529865512723e-07));
  odd = fma_T(odd, square, splat_T(-4.077697696668703e-06));
  odd = fma_T(odd, square, splat_T(-4.437360447616379e-05));
  odd = fma_T(odd, square, splat_T(-0.00038157315709597985));
  odd = fma_T(odd, square, splat_T(-0.0027690006579534922));
  odd = fma_T(odd, square, splat_T(-0.016661866127226945));
  odd = fma_T(odd, square, splat_T(-0.0792269689163787));
  odd = fma_T(odd, square, splat_T(-0.2732120147838851));
  T even = splat_T(1.129161226964584e-12);
  even = fma_T(even, square, splat_T(6.029246616504288e-10));
  even = fma_T(even, square, splat_T(4.300403272803636e-08));
  even = fma_T(even, square, splat_T(1.0613850835340194e-06));
  even = fma_T(even, square, splat_T(1.3992830690365323e-05));
  even = fma_T(even, square, splat_T(0.00013304821680110824));
  even = fma_T(even, square, splat_T(0.001050088562208107));
  even = fma_T(even, square, splat_T(0.0069701258685685085));
  even = fma_T(even, square, splat_T(0.03757229586516568));
  even = fma_T(even, square, splat_T(0.15437156137098187));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.427583576155807));
}

INLINE T erfc_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(-1.3516854349434012e-08);
  odd = fma_T(odd, square, splat_T(1.1493590856110984e-07));
  odd = fma_T(odd, square, splat_T(-8.346998935207576e-07));
  odd = fma_T(odd, square, splat_T(5.717610520722154e-06));
  odd = fma_T(odd, square, splat_T(-2.4403074540143484e-05));
  odd = fma_T(odd, square, splat_T(-0.00019925552546986927));
  odd = fma_T(odd, square, splat_T(0.005031969757403578));
  odd = fma_T(odd, square, splat_T(0.037167515562515706));
  odd = fma_T(odd, square, splat_T(0.09373283499678227));
  odd = fma_T(odd, square, splat_T(0.06809705425473789));
  odd = fma_T(odd, square, splat_T(-0.1396211168405629));
  T even = splat_T(-1.7681353362437834e-09);
  even = fma_T(even, square, splat_T(-7.726191854639757e-09));
  even = fma_T(even, square, splat_T(6.248469541303522e-08));
  even = fma_T(even, square, splat_T(3.0173162136551943e-07));
  even = fma_T(even, square, splat_T(-1.1225089210533434e-05));
  even = fma_T(even, square, splat_T(0.00015062237976956475));
  even = fma_T(even, square, splat_T(-0.0007577733788804199));
  even = fma_T(even, square, splat_T(-0.016197734052833625));
  even = fma_T(even, square, splat_T(-0.06633036581213729));
  even = fma_T(even, square, splat_T(-0.10103906603632201));
  even = fma_T(even, square, splat_T(0.015379652102620156));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.2329951186255525));
}

INLINE T gammaln_one_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(0.1921651609482574);
  odd = fma_T(odd, square, splat_T(-0.10571934682510471));
  odd = fma_T(odd, square, splat_T(0.10807090588552047));
  odd = fma_T(odd, square, splat_T(0.027367222380441522));
  odd = fma_T(odd, square, splat_T(0.053013248331579534));
  odd = fma_T(odd, square, splat_T(0.05527377059956371));
  odd = fma_T(odd, square, splat_T(0.06250784024697645));
  odd = fma_T(odd, square, splat_T(0.07143459615620598));
  odd = fma_T(odd, square, splat_T(0.08335361629441661));
  odd = fma_T(odd, square, splat_T(0.10009947114237225));
  odd = fma_T(odd, square, splat_T(0.1255096690737482));
  odd = fma_T(odd, square, splat_T(0.16955717700525888));
  odd = fma_T(odd, square, splat_T(0.2705808084277235));
  odd = fma_T(odd, square, splat_T(0.8224670334241133));
  T even = splat_T(-0.22252540644878152);
  even = fma_T(even, square, splat_T(0.1493248770621516));
  even = fma_T(even, square, splat_T(-0.142435427529643));
  even = fma_T(even, square, splat_T(-0.015571854179052371));
  even = fma_T(even, square, splat_T(-0.05956394027408461));
  even = fma_T(even, square, splat_T(-0.057789239629706106));
  even = fma_T(even, square, splat_T(-0.06677627874110205));
  even = fma_T(even, square, splat_T(-0.07692478822270997));
  even = fma_T(even, square, splat_T(-0.09095439146449648));
  even = fma_T(even, square, splat_T(-0.11133425419205163));
  even = fma_T(even, square, splat_T(-0.14404989698589793));
  even = fma_T(even, square, splat_T(-0.20738555102657993));
  even = fma_T(even, square, splat_T(-0.40068563438653937));
  return fma_T(fma_T(even, x, odd), x, splat_T(-0.5772156649015329));
}

INLINE T gammaln_two_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(2.9338593141328227e-07);
  odd = fma_T(odd, square, splat_T(9.04485952103159e-07));
  odd = fma_T(odd, square, splat_T(4.39151808634283e-06));
  odd = fma_T(odd, square, splat_T(2.0504008155282092e-05));
  odd = fma_T(odd, square, splat_T(9.945788292753754e-05));
  odd = fma_T(odd, square, splat_T(0.0005096694996972383));
  odd = fma_T(odd, square, splat_T(0.00289051033165982));
  odd = fma_T(odd, square, splat_T(0.020580808427769198));
  odd = fma_T(odd, square, splat_T(0.3224670334241133));
  T even = splat_T(-5.810612806693221e-07);
  even = fma_T(even, square, splat_T(-1.974377116455834e-06));
  even = fma_T(even, square, splat_T(-9.45626156100469e-06));
  even = fma_T(even, square, splat_T(-4.4923733258160045e-05));
  even = fma_T(even, square, splat_T(-0.00022315497679676626));
  even = fma_T(even, square, splat_T(-0.0011927539010406173));
  even = fma_T(even, square, splat_T(-0.007385551028934225));
  even = fma_T(even, square, splat_T(-0.06735230105319566));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.42278433509846713));
}

INLINE T stirling_polynomial_f64xN(T x) {
  T p = splat_T(-0.0015982304753496912);
  p = fma_T(p, x, splat_T(0.0008349855427769319));
  p = fma_T(p, x, splat_T(-0.0005951674571703819));
  p = fma_T(p, x, splat_T(0.0007936504313361701));
  p = fma_T(p, x, splat_T(-0.002777777776977176));
  p = fma_T(p, x, splat_T(0.08333333333333283));
  return p;
}
